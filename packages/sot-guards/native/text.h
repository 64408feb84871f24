// Short, bounded descriptions of Python objects, for `stringify` and for errors.
#pragma once

#include "part.h"

namespace sot {

nb::str to_python(const std::string &text);
std::string from_python(nb::handle text);

std::string type_name(PyTypeObject *type);
std::string type_name_of(nb::handle value);

// An abbreviated repr. An array shows what guards look at, in place of its elements.
std::string show(nb::handle value);

// Takes the pending exception and gives "Type: message". Throws it unless it is ordinary.
std::string take_error_text();

template <typename Items, typename Spell> std::string join(const Items &items, Spell spell) {
  std::string text;
  const char *separator = "";
  for (const auto &item : items) {
    text += separator + spell(item);
    separator = ", ";
  }
  return text;
}

inline std::string spell_bool(bool value) { return value ? "True" : "False"; }

} // namespace sot
