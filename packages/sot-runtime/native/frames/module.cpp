#include <nanobind/nanobind.h>

#include "cache.h"
#include "containers.h"
#include "generators.h"
#include "hidden.h"
#include "jit_function.h"
#include "resume.h"
#include "site.h"
#include "stack_map.h"
#include "takeover.h"
#include "ticks.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

// Members of an enum have a name to print, and stay themselves when copied.
void add_sentinels(nb::module_ &m) {
  nb::object sentinel = nb::module_::import_("enum").attr("Enum")(
      "Sentinel", "NULL RUN_PLAIN MISS", "module"_a = "sot_runtime._native._frames");
  m.attr("Sentinel") = sentinel;
  auto add = [&](const char *name) {
    nb::object member = sentinel.attr(name);
    m.attr(name) = member;
    return member.release().ptr();
  };
  sot::empty_slot = add("NULL");
  sot::run_plain = add("RUN_PLAIN");
  sot::cache_miss = add("MISS");
}

template <typename Target> uintptr_t address_of(Target *target) {
  return reinterpret_cast<uintptr_t>(target);
}

} // namespace

NB_MODULE(_frames, m) {
  m.doc() = "Entering compiled code from CPython, and rebuilding CPython's frames on leaving it.";
  add_sentinels(m);
  if (!sot::add_hidden_functions(m.ptr()) || !sot::init_stack_maps() ||
      !sot::add_resume_functions(m.ptr()) || !sot::add_generator_functions(m.ptr()) ||
      !sot::add_site_type(m.ptr()) || !sot::add_cache_type(m.ptr()) ||
      !sot::add_jit_function_type(m.ptr()) || !sot::add_takeover_functions(m.ptr()) ||
      !sot::add_tick_functions(m.ptr()))
    throw nb::python_error();

  m.attr("SUPPORTED") = sot::interpreter::supported;
  nb::dict symbols;
  symbols["sot_call_at"] = address_of(sot_call_at);
  symbols["sot_call_method_at"] = address_of(sot_call_method_at);
  symbols["sot_attention"] = address_of(sot_attention);
  symbols["sot_poll"] = address_of(sot_poll);
  if (!sot::add_sequence_symbols(symbols.ptr()) || !sot::add_table_symbols(symbols.ptr()))
    throw nb::python_error();
  m.attr("SYMBOLS") = symbols;
}
