#include "routines.h"

void bind_routines(nanobind::module_ &, nanobind::dict &) {}
