// How many processors this process may keep busy.
#pragma once

// The fewer of what its affinity mask and its control groups allow, and at least one.
int usable_processors();
