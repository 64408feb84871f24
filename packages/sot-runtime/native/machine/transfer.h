// Copies between a kernel's operands and contiguous memory.
#pragma once

#include "space.h"

// Each copies `count` elements, from `index` on.
void gather(const Space &space, const Operand &operand, const int64_t *index, int64_t count,
            char *tile);
void scatter(const Space &space, const Operand &operand, const int64_t *index, int64_t count,
             char *tile);

// Repeats the item at `item` over `count` items at `target`.
void fill_items(char *target, const void *item, int itemsize, int64_t count);
// Copies `count` items, with the given strides in bytes.
void copy_items(char *target, int64_t target_stride, const char *source, int64_t source_stride,
                int itemsize, int64_t count);
