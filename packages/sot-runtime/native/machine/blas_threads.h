// OpenBLAS's threads spin for tens of milliseconds after each product, on the processors that ours
// would need. So while they spin they are given our work. Nothing about BLAS itself is changed.
#pragma once

// How many threads can be borrowed now, which is usually none. Without the GIL it is always none.
int borrowable_threads();

// Calls `work(closure, 0)` here, and `work(closure, i)` for i up to `count` on those borrowed
// threads that start before it ends. The work must not call BLAS, which would wait for them.
void with_borrowed_threads(int count, void (*work)(void *, int), void *closure);
