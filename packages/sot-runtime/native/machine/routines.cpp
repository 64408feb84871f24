#include "routines.h"

void bind_routines(nanobind::module_ &, nanobind::dict &symbols) {
#define EXPORT(name) symbols[#name] = reinterpret_cast<uintptr_t>(&name)
  EXPORT(sot_regroup);
  EXPORT(sot_contiguous);
  EXPORT(sot_progression);
  EXPORT(sot_batched_loop);
  EXPORT(sot_draw);
#undef EXPORT
}
