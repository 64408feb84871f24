// Lets a file add to the module by itself. Both macros go at namespace scope:
//
//   SOT_EXPORT(sot_name);            generated code may call the function as `@sot_name`
//   SOT_BIND(m) { m.def(...); }      runs when the module is imported, once a file
#pragma once

#include <nanobind/nanobind.h>

// A link in the list that module.cpp goes through, after it has imported NumPy.
struct Export {
  using Bind = void (*)(nanobind::module_ &);
  explicit Export(Bind bind) : bind(bind), next(first) { first = this; }

  static inline const Export *first = nullptr;
  const Bind bind;
  const Export *const next;
};

#define SOT_EXPORT(name)                                                                           \
  static const Export export_##name(                                                               \
      [](nanobind::module_ &m) { m.attr("SYMBOLS")[#name] = reinterpret_cast<uintptr_t>(&name); })

#define SOT_BIND(m)                                                                                \
  static void bind_file(nanobind::module_ &m);                                                     \
  static const Export export_file(bind_file);                                                      \
  static void bind_file(nanobind::module_ &m)
