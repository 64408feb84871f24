#include "layout.h"
#include "node.h"
#include "tree.h"

NB_MODULE(_native, module) {
  using namespace sot;
  if (!import_numpy())
    throw nb::python_error();
  // MISSING lives for ever, and a user's daemon thread may still hold a tree at exit.
  nb::set_leak_warnings(false);

  bind_object_guards(module);
  bind_array_guards(module);
  bind_error_state(module);
  bind_frame(module);
  bind_exprs(module);
  bind_raw_exprs(module);
  bind_node_base(module);
  bind_nodes(module);
  bind_tree(module);

  static SotGuardsApi api = {SOT_GUARDS_API_VERSION, lookup_slots, array_layout};
  module.attr("_C_API") = own(PyCapsule_New(&api, SOT_GUARDS_CAPSULE, nullptr));
}
