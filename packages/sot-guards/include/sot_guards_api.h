// The C interface of sot-guards, for native code that looks up a GuardTree with no Python call.
//
//     const SotGuardsApi *api = (const SotGuardsApi *)PyCapsule_Import(SOT_GUARDS_CAPSULE, 0);
//
// Check `api->version >= SOT_GUARDS_API_VERSION`: later versions only append members.
// Every function needs the GIL.
#ifndef SOT_GUARDS_API_H
#define SOT_GUARDS_API_H

#include <Python.h>

#define SOT_GUARDS_CAPSULE "sot_guards._C_API"
#define SOT_GUARDS_API_VERSION 1

enum { SOT_GUARDS_MISS = -1, SOT_GUARDS_ERROR = -2 };

enum {
  SOT_LAYOUT_C = 0,
  SOT_LAYOUT_F = 1,
  SOT_LAYOUT_ORDERED = 2,
  SOT_LAYOUT_ANY = 3,
  SOT_LAYOUT_UNUSABLE = 4
};

typedef struct SotGuardsApi {
  int version;

  // Looks up `tree`, a GuardTree, on a slot frame. The slots are borrowed and must stay alive
  // during the call; a NULL slot is an unbound variable.
  //
  // Gives the index of the first chain that holds, SOT_GUARDS_MISS, or SOT_GUARDS_ERROR with an
  // exception set. A hit writes the chain's outputs as new references, and their count to
  // `*n_outputs`. `outputs` must have room for the longest list among the chains that the tree
  // had when the call began: a chain added during the call is not tried. Re-entrant.
  int (*lookup)(PyObject *tree, PyObject *const *slots, Py_ssize_t n_slots, PyObject **outputs,
                Py_ssize_t *n_outputs);

  // Gives a SOT_LAYOUT_* value, SOT_LAYOUT_UNUSABLE for what is no ndarray. Never fails.
  int (*array_layout)(PyObject *array);
} SotGuardsApi;

#endif
