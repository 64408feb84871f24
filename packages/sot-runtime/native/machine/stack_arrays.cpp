// At an exit, gives real arrays to the values that generated code kept on its stack.
#include <cstring>

#include "array.h"
#include "exports.h"

// `table` holds the number of arrays and then, for each: its slot, type number, offset in
// `contents`, bytes, rank and shape, and the number and indices of the words that hold an offset
// into it. Those words become addresses. Returns `exit`, or `raised` with an exception set.
extern "C" int64_t sot_move_to_heap(const int64_t *table, const char *contents, Array **slots,
                                    int64_t *words, int64_t exit, int64_t raised) {
  for (int64_t left = *table++; left > 0; --left) {
    const int64_t slot = table[0], typenum = table[1], offset = table[2], bytes = table[3];
    const int64_t ndim = table[4], *shape = table + 5;
    Array *array = slots[slot] = sot_array_new(typenum, ndim, shape, false);
    if (!array) {
      PyErr_NoMemory();
      return raised;
    }
    std::memcpy(array->data, contents + offset, bytes);
    table = shape + ndim;
    for (int64_t views = *table++; views > 0; --views)
      words[*table++] += reinterpret_cast<intptr_t>(array->data);
  }
  return exit;
}

SOT_EXPORT(sot_move_to_heap);
