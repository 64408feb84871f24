// NumPy promises neither its samplers' methods nor the layout of PCG64's state. So the tables are
// read off each sampler's behaviour, and are used only if they reproduce a long run of its draws.
#include "bulk_draws.h"

#include <map>
#include <memory>
#include <vector>

#include "routines.h"

double Sampler::operator()(bitgen_t *source) const {
  if (parameters == 2)
    return reinterpret_cast<double (*)(bitgen_t *, double, double)>(function)(source, offset,
                                                                              scale);
  return parameters ? reinterpret_cast<double (*)(bitgen_t *, double)>(function)(source, scale)
                    : reinterpret_cast<double (*)(bitgen_t *)>(function)(source);
}

namespace {

using Wide = unsigned __int128;

constexpr int64_t kLeastCount = 64, kTrialCount = 4096;
constexpr Wide kMultiplier = Wide{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645;

struct Pcg {
  uint64_t next() {
    state = state * kMultiplier + increment;
    const uint64_t folded = static_cast<uint64_t>(state >> 64) ^ static_cast<uint64_t>(state);
    const unsigned turn = state >> 122;
    return folded >> turn | folded << (-turn & 63);
  }

  void skip(uint64_t steps) {
    for (Wide factor = kMultiplier, term = increment; steps; steps /= 2) {
      state = steps % 2 ? state * factor + term : state;
      term *= factor + 1;
      factor *= factor;
    }
  }

  Wide state, increment;
};

// The generator's state begins with a pointer to its PCG. Were that copied as one block, or in
// line, the compiler would keep it in memory, and each step would wait for the last one's store.
uint64_t *words_of(const bitgen_t *source) { return *static_cast<uint64_t **>(source->state); }

__attribute__((noinline)) Wide joined(const uint64_t *words) {
  return Wide{words[1]} << 64 | words[0];
}

Pcg load(const bitgen_t *source) {
  return {joined(words_of(source)), joined(words_of(source) + 2)};
}

__attribute__((noinline)) void store(Wide state, bitgen_t *source) {
  words_of(source)[0] = static_cast<uint64_t>(state);
  words_of(source)[1] = static_cast<uint64_t>(state >> 64);
}

// How a word is split by a ziggurat: into a layer, a position along it, and perhaps a sign.
struct Fields {
  int layer, position, position_bits;
  uint64_t sign;
};
constexpr Fields kNormal{0, 9, 52, 1 << 8}, kExponential{3, 11, 53, 0};

// A draw is its position times its layer's width, if the position is below the layer's limit.
struct Method {
  void (*fill)(const Method &, bitgen_t *, Sampler, int64_t count, double *out);
  double widths[256];
  uint64_t limits[256];
};

void fill_uniform(const Method &, bitgen_t *source, const Sampler sampler, int64_t count,
                  double *out) {
  all_ranges(count, 2, [=](int64_t first, int64_t end) {
    Pcg pcg = load(source);
    const double offset = sampler.offset, scale = sampler.scale;
    pcg.skip(first);
    for (int64_t i = first; i < end; ++i)
      out[i] = offset + scale * (static_cast<int64_t>(pcg.next() >> 11) * 0x1p-53);
    return true;
  });
  Pcg pcg = load(source);
  pcg.skip(count);
  store(pcg.state, source);
}

template <const Fields &F>
void fill_layered(const Method &method, bitgen_t *source, const Sampler sampler, int64_t count,
                  double *out) {
  WithoutGil released(count > kLongWork);
  const double offset = sampler.offset, scale = sampler.scale;
  Pcg pcg = load(source);
  for (int64_t i = 0; i < count; ++i) {
    const Wide before = pcg.state;
    const uint64_t word = pcg.next(), layer = word >> F.layer & 255;
    const uint64_t position = word >> F.position & ((uint64_t{1} << F.position_bits) - 1);
    if (__builtin_expect(position < method.limits[layer], 1)) {
      static constexpr double kSigns[] = {1, -1}; // a branch would be missed half of the time
      const double size = static_cast<int64_t>(position) * method.widths[layer];
      out[i] = offset + scale * (size * kSigns[(word & F.sign) != 0]);
    } else {
      store(before, source);
      out[i] = sampler(source);
      pcg = load(source);
    }
  }
  store(pcg.state, source);
}

// Whether the sampler makes its draw from this one word. If it asks for more, it gets any.
bool takes_one_word(const Sampler &standard, uint64_t word, double &draw) {
  struct Script {
    uint64_t word;
    int calls;
    Pcg rest;
  } script{word, 0, {1, 1}};
  static constexpr auto next = [](void *state) {
    Script &own = *static_cast<Script *>(state);
    return own.calls++ ? own.rest.next() : own.word;
  };
  bitgen_t source{&script, next, [](void *state) { return static_cast<uint32_t>(next(state)); },
                  [](void *state) { return (next(state) >> 11) * 0x1p-53; }, next};
  draw = standard(&source);
  return script.calls == 1;
}

template <const Fields &F> Method layered(const Sampler &standard) {
  Method method{fill_layered<F>, {}, {}};
  for (uint64_t layer = 0; layer < 256; ++layer) {
    const auto is_taken = [&](uint64_t position, double &draw) {
      return takes_one_word(standard, layer << F.layer | position << F.position, draw);
    };
    double unused;
    uint64_t last = 0;
    for (uint64_t bit = uint64_t{1} << (F.position_bits - 1); bit; bit /= 2)
      last |= is_taken(last | bit, unused) ? bit : 0;
    method.limits[layer] = is_taken(1, method.widths[layer]) ? last + 1 : 0;
  }
  return method;
}

// Tries a method and the sampler from the generator's present state, and puts that back.
bool reproduces(const Method &method, bitgen_t *source, const Sampler &sampler) {
  std::vector<double> ours(kTrialCount);
  const Pcg start = load(source);
  method.fill(method, source, sampler, kTrialCount, ours.data());
  const Pcg end = load(source);
  store(start.state, source);
  bool same = true;
  for (const double draw : ours)
    same &= draw == sampler(source);
  same &= load(source).state == end.state;
  store(start.state, source);
  return same;
}

const Method *method_of(bitgen_t *source, const Sampler &sampler) {
  static auto &known = *new std::map<void *, std::unique_ptr<Method>>;
  const auto [entry, is_new] = known.try_emplace(sampler.function);
  if (!is_new)
    return entry->second.get();
  const Sampler standard{sampler.function, sampler.parameters};
  Sampler shifted = standard; // shows whether NumPy fuses the product and the sum
  shifted.offset = sampler.parameters == 2 ? 0.3 : shifted.offset;
  shifted.scale = sampler.parameters ? 1.7 : shifted.scale;
  const auto adopts = [&, &found = entry->second](const Method &method) {
    return reproduces(method, source, shifted) && (found = std::make_unique<Method>(method));
  };
  adopts({fill_uniform, {}, {}}) || adopts(layered<kNormal>(standard)) ||
      adopts(layered<kExponential>(standard));
  return entry->second.get();
}

} // namespace

bool draw_in_bulk(PyObject *owner, bitgen_t *source, Sampler sampler, int64_t count, double *out) {
  if (count < kLeastCount || std::strcmp(Py_TYPE(owner)->tp_name, "numpy.random._pcg64.PCG64"))
    return false;
  const Method *method = method_of(source, sampler);
  if (method)
    method->fill(*method, source, sampler, count, out);
  return method;
}
