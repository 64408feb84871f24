// Calls of NumPy's random samplers.
#include <cmath>

#include "bulk_draws.h"
#include "exports.h"
#include "routines.h"

namespace nb = nanobind;

namespace {

// What a sampler takes after the generator's state.
enum Form { kNothing, kScale, kLocationAndScale, kInterval, kIntegers };

// The parts of the bit generator that was drawn from last. Looking them up costs more than a draw.
struct Source {
  nb::object owner, acquire, release;
  bitgen_t *state = nullptr;
};

Source source_of(nb::handle generator) {
  // Never destroyed, since the interpreter is gone by then.
  static Source &last = *new Source;
  static const nb::handle name = PyUnicode_InternFromString("_bit_generator");
  const nb::object owner = nb::getattr(generator, name);
  if (owner.is(last.owner))
    return last;
  const nb::object lock = owner.attr("lock"), capsule = owner.attr("capsule");
  Source found{owner, lock.attr("acquire"), lock.attr("release"),
               static_cast<bitgen_t *>(PyCapsule_GetPointer(capsule.ptr(), "BitGenerator"))};
  if (!found.state)
    throw nb::python_error();
  Source replaced = found;
  std::swap(last, replaced);
  return found;
}

double as_double(int64_t bits) {
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

bool is_valid(int64_t form, int64_t a, int64_t b) {
  const double width = as_double(b) - as_double(a);
  switch (form) {
  case kScale:
  case kLocationAndScale:
    return !std::signbit(as_double(b));
  case kInterval:
    return std::isfinite(width) && !std::signbit(width);
  default:
    return form == kNothing || a < b;
  }
}

void draw(void *function, const Source &source, int64_t form, int64_t a, int64_t b, int64_t count,
          void *out) {
  using FillIntegers = void (*)(bitgen_t *, uint64_t, uint64_t, npy_intp, bool, void *);
  if (form == kIntegers) {
    WithoutGil released(count > kLongWork / 8);
    const uint64_t span = static_cast<uint64_t>(b) - static_cast<uint64_t>(a) - 1;
    return reinterpret_cast<FillIntegers>(function)(source.state, a, span, count, false, out);
  }
  Sampler sampler{function, form == kNothing ? 0 : form == kScale ? 1 : 2};
  if (sampler.parameters == 2)
    sampler.offset = as_double(a);
  if (sampler.parameters)
    sampler.scale = form == kInterval ? as_double(b) - as_double(a) : as_double(b);
  double *const draws = static_cast<double *>(out);
  if (draw_in_bulk(source.owner.ptr(), source.state, sampler, count, draws))
    return;
  WithoutGil released(count > kLongWork / 8);
  for (int64_t i = 0; i < count; ++i)
    draws[i] = sampler(source.state);
}

} // namespace

// Fills `out` from one of NumPy's samplers, holding the generator's lock. Gives 0 with an
// exception set if the lock cannot be taken. `a` and `b` are the bits of the parameters.
extern "C" int64_t sot_draw(PyObject *generator, void *sampler, int64_t form, int64_t a, int64_t b,
                            int64_t count, void *out) {
  if (!is_valid(form, a, b))
    return 0;
  try {
    const Source source = source_of(generator);
    call_python(source.acquire);
    draw(sampler, source, form, a, b, count, out);
    source.release();
    return 1;
  } catch (nb::python_error &error) {
    error.restore();
    return 0;
  }
}

SOT_EXPORT(sot_draw);
