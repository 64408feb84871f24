// Dicts and sets. A key of integers is sought in CPython's table without being made an object.
#define Py_BUILD_CORE_MODULE
#include "containers.h"

#include "interpreter.h"
#include "items.h"
#include "support.h"

#if SOT_SUPPORTED
#undef HAVE_STD_ATOMIC // see cpython/base.h
#include <internal/pycore_dict.h>
#endif

namespace sot {
namespace {

// An object, an integer, or a tuple of integers. host/containers.py writes it.
struct Key {
  enum Form : int64_t { object = -1, integer = 0 };
  int64_t form;     // or else the tuple's length
  int64_t of_numpy; // a bit for each integer that is NumPy's
  int64_t words[8];

  PyObject *part(int64_t i) const {
    return to_object({of_numpy >> i & 1 ? numpy_int : &PyLong_Type, words[i]});
  }
};

Ref to_object(const Key &key) {
  if (key.form == Key::object)
    return Ref::borrow(reinterpret_cast<PyObject *>(key.words[0]));
  if (key.form == Key::integer)
    return Ref::steal(key.part(0));
  Ref tuple = Ref::steal(PyTuple_New(key.form));
  for (int64_t i = 0; tuple && i < key.form; ++i) {
    PyObject *part = key.part(i);
    if (!part)
      return {};
    PyTuple_SET_ITEM(tuple.get(), i, part);
  }
  return tuple;
}

int64_t hash_of(int64_t value) {
  constexpr int64_t modulus = (int64_t{1} << 61) - 1;
  if (value >= modulus || value <= -modulus)
    value %= modulus;
  return value == -1 ? -2 : value;
}

// A tuple's hash takes a round of xxHash for each item.
int64_t hash_of(const Key &key) {
  constexpr uint64_t prime1 = 0x9E3779B185EBCA87, prime2 = 0xC2B2AE3D27D4EB4F,
                     prime5 = 0x27D4EB2F165667C5;
  if (key.form == Key::integer)
    return hash_of(key.words[0]);
  uint64_t state = prime5;
  for (int64_t i = 0; i < key.form; ++i) {
    state += static_cast<uint64_t>(hash_of(key.words[i])) * prime2;
    state = (state << 31 | state >> 33) * prime1;
  }
  state += key.form ^ prime5 ^ 3527539;
  return state == ~uint64_t{0} ? 1546275796 : static_cast<int64_t>(state);
}

// `unsure` leaves the question to CPython: 1.0 and True are equal to 1, for instance.
enum class Answer { no, yes, unsure };

Answer matches(PyObject *stored, const Key &key) {
  auto is_word = [&](PyObject *object, int64_t i) {
    int64_t value;
    if (!read_integer(object, value))
      return Answer::unsure;
    return value == key.words[i] ? Answer::yes : Answer::no;
  };
  if (key.form == Key::integer)
    return is_word(stored, 0);
  if (!PyTuple_CheckExact(stored) || Py_SIZE(stored) != key.form)
    return Answer::unsure;
  Answer answer = Answer::yes;
  for (int64_t i = 0; answer == Answer::yes && i < key.form; ++i)
    answer = is_word(PyTuple_GET_ITEM(stored, i), i);
  return answer;
}

// Dicts and sets visit the same slots after a collision.
class Probes {
public:
  Probes(int64_t hash, size_t mask) : slot(hash & mask), rest_(hash), mask_(mask) {}
  void advance() { slot = (5 * slot + 1 + (rest_ >>= 5)) & mask_; }
  size_t slot;

private:
  size_t rest_, mask_;
};

bool probes_agree; // with this CPython, which promises nothing about its tables

Answer find_in_dict([[maybe_unused]] PyObject *dict, const Key &key,
                    [[maybe_unused]] PyObject **&place) {
  if (key.form == Key::object || !probes_agree)
    return Answer::unsure;
#if SOT_SUPPORTED
  PyDictKeysObject *keys = reinterpret_cast<PyDictObject *>(dict)->ma_keys;
  if (keys->dk_kind != DICT_KEYS_GENERAL)
    return Answer::no; // it holds only strings
  const void *indices = keys->dk_indices;
  int width = keys->dk_log2_index_bytes - keys->dk_log2_size;
  int64_t hash = hash_of(key);
  for (Probes probes(hash, (size_t{1} << keys->dk_log2_size) - 1);; probes.advance()) {
    int64_t index = width == 0   ? static_cast<const int8_t *>(indices)[probes.slot]
                    : width == 1 ? static_cast<const int16_t *>(indices)[probes.slot]
                    : width == 2 ? static_cast<const int32_t *>(indices)[probes.slot]
                                 : static_cast<const int64_t *>(indices)[probes.slot];
    if (index == DKIX_EMPTY)
      return Answer::no;
    if (index < 0 || DK_ENTRIES(keys)[index].me_hash != hash)
      continue;
    place = &DK_ENTRIES(keys)[index].me_value;
    if (Answer answer = matches(DK_ENTRIES(keys)[index].me_key, key); answer != Answer::no)
      return answer;
  }
#endif
  return Answer::unsure;
}

// A set also tries the next few slots at each place that it visits.
Answer find_in_set(PyObject *object, const Key &key) {
  constexpr size_t neighbours = 9;
  if (key.form == Key::object || !probes_agree)
    return Answer::unsure;
  auto *set = reinterpret_cast<PySetObject *>(object);
  int64_t hash = hash_of(key);
  size_t mask = set->mask;
  for (Probes probes(hash, mask);; probes.advance()) {
    size_t last = probes.slot + (probes.slot + neighbours <= mask ? neighbours : 0);
    for (size_t slot = probes.slot; slot <= last; ++slot) {
      const setentry &entry = set->table[slot];
      if (!entry.key)
        return Answer::no;
      if (Answer answer = entry.hash == hash ? matches(entry.key, key) : Answer::no;
          answer != Answer::no)
        return answer;
    }
  }
}

// Also for the subclasses that only add `__missing__`.
PyObject *dict_item(PyObject *dict, const Key *key) {
  PyObject **place;
  if (find_in_dict(dict, *key, place) == Answer::yes)
    return Py_NewRef(*place);
  Ref object = to_object(*key);
  return object ? PyObject_GetItem(dict, object.get()) : nullptr;
}

PyObject *dict_get(PyObject *dict, PyObject *otherwise, const Key *key) {
  PyObject **place;
  if (Answer answer = find_in_dict(dict, *key, place); answer != Answer::unsure)
    return Py_NewRef(answer == Answer::yes ? *place : otherwise);
  Ref object = to_object(*key);
  PyObject *value = object ? PyDict_GetItemWithError(dict, object.get()) : nullptr;
  return value ? Py_NewRef(value) : PyErr_Occurred() ? nullptr : Py_NewRef(otherwise);
}

int64_t dict_has(PyObject *dict, const Key *key) {
  PyObject **place;
  if (Answer answer = find_in_dict(dict, *key, place); answer != Answer::unsure)
    return answer == Answer::yes;
  Ref object = to_object(*key);
  return object ? PyDict_Contains(dict, object.get()) : -1;
}

int64_t dict_set(PyObject *dict, PyTypeObject *type, int64_t bits, const Key *key) {
  PyObject **place;
  // Any other value may need the dict to be tracked by the cycle collector.
  if (type && find_in_dict(dict, *key, place) == Answer::yes)
    return replace(*place, {type, bits});
  Ref object = to_object(*key), value = Ref::steal(object ? to_object(Item{type, bits}) : nullptr);
  return value ? PyDict_SetItem(dict, object.get(), value.get()) : -1;
}

int64_t set_has(PyObject *set, const Key *key) {
  if (Answer answer = find_in_set(set, *key); answer != Answer::unsure)
    return answer == Answer::yes;
  Ref object = to_object(*key);
  return object ? PySequence_Contains(set, object.get()) : -1;
}

int64_t set_add(PyObject *set, const Key *key) {
  if (find_in_set(set, *key) == Answer::yes)
    return 0;
  Ref object = to_object(*key);
  return object ? PySet_Add(set, object.get()) : -1;
}

// Fills a dict and a set with keys that collide, and seeks each key as they grow.
bool check_probes() {
  Ref dict = Ref::steal(PyDict_New()), set = Ref::steal(PySet_New(nullptr));
  probes_agree = SOT_SUPPORTED && sizeof(Py_hash_t) == 8;
  for (int64_t n = -100; dict && set && probes_agree && n < 100; ++n) {
    Key key{n & 1 ? 0 : n & 2, 0, {n * (n & 4 ? 1 << 12 : int64_t{1} << 56), n}};
    Ref object = to_object(key);
    if (!object || PyDict_SetItem(dict.get(), object.get(), Py_None) < 0 ||
        PySet_Add(set.get(), object.get()) < 0)
      return false;
    PyObject **place;
    probes_agree = find_in_dict(dict.get(), key, place) == Answer::yes &&
                   find_in_set(set.get(), key) == Answer::yes;
  }
  return dict && set;
}

} // namespace

bool add_table_symbols(PyObject *symbols) {
  return check_probes() && add_symbol(symbols, "sot_dict_item", dict_item) &&
         add_symbol(symbols, "sot_dict_get", dict_get) &&
         add_symbol(symbols, "sot_dict_has", dict_has) &&
         add_symbol(symbols, "sot_dict_set", dict_set) &&
         add_symbol(symbols, "sot_set_has", set_has) && add_symbol(symbols, "sot_set_add", set_add);
}

} // namespace sot
