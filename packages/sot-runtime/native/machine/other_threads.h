// What the process's other threads are doing. The two that look at Python's threads need the GIL.
#pragma once

#include <cstdint>

// The processor time that a thread has used, or -1 if it is gone.
int64_t time_used_by(unsigned long thread_id);

int64_t time_used_by_other_python_threads();

// If so, none can start to work on an array while this one keeps the GIL. False if in doubt.
bool other_python_threads_sleep();
