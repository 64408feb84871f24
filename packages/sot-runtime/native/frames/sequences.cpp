// Lists, heaps, deques and strings.
#include "containers.h"

#include <algorithm>

#include "items.h"
#include "support.h"

namespace sot {
namespace {

PyObject **items_of(PyObject *list) { return reinterpret_cast<PyListObject *>(list)->ob_item; }

// Counts a negative index from the end. False if it is out of range.
bool locate(int64_t &index, Py_ssize_t size) {
  index += index < 0 ? size : 0;
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

int64_t list_set(PyObject *list, int64_t index, PyTypeObject *type, int64_t bits) {
  return locate(index, Py_SIZE(list)) ? replace(items_of(list)[index], {type, bits}) : -1;
}

int64_t list_append(PyObject *list, PyTypeObject *type, int64_t bits) {
  Ref item = Ref::steal(to_object({type, bits}));
  if (!item)
    return -1;
  Py_ssize_t size = Py_SIZE(list);
  if (size >= reinterpret_cast<PyListObject *>(list)->allocated)
    return PyList_Append(list, item.get());
  items_of(list)[size] = item.release();
  Py_SET_SIZE(list, size + 1);
  return 0;
}

PyObject *list_pop(PyObject *list, int64_t index) {
  constexpr Py_ssize_t always_kept = 16; // spare room that is not worth giving back
  Py_ssize_t size = Py_SIZE(list), room = reinterpret_cast<PyListObject *>(list)->allocated;
  if (!locate(index, size))
    return nullptr;
  PyObject **items = items_of(list);
  if (size <= room / 2 && room > always_kept) {
    Ref item = Ref::borrow(items[index]);
    return PyList_SetSlice(list, index, index + 1, nullptr) == 0 ? item.release() : nullptr;
  }
  PyObject *item = items[index];
  std::copy(items + index + 1, items + size, items + index);
  Py_SET_SIZE(list, size - 1);
  return item;
}

PyObject *list_slice(PyObject *list, int64_t start, int64_t stop) {
  Py_ssize_t low = start, high = stop;
  PySlice_AdjustIndices(Py_SIZE(list), &low, &high, 1);
  return PyList_GetSlice(list, low, high);
}

// False unless the object is a number that a double holds exactly.
bool read_real(PyObject *object, double &value) {
  constexpr int64_t exact = int64_t{1} << 53;
  if (PyFloat_CheckExact(object) || Py_IS_TYPE(object, numpy_float)) {
    value = payload<double>(object);
    return true;
  }
  int64_t whole;
  if (!read_integer(object, whole) || whole > exact || whole < -exact)
    return false;
  value = static_cast<double>(whole);
  return true;
}

enum class Order { less, equal, other, unknown };

// For numbers, and for tuples that numbers tell apart.
Order plain_order(PyObject *a, PyObject *b) {
  auto of_numbers = [](PyObject *a, PyObject *b) {
    double x, y;
    if (!read_real(a, x) || !read_real(b, y))
      return Order::unknown;
    return x < y ? Order::less : x == y ? Order::equal : Order::other;
  };
  if (!PyTuple_CheckExact(a) || !PyTuple_CheckExact(b))
    return of_numbers(a, b);
  for (Py_ssize_t i = 0; i < Py_SIZE(a) && i < Py_SIZE(b); ++i) {
    PyObject *x = PyTuple_GET_ITEM(a, i), *y = PyTuple_GET_ITEM(b, i);
    if (Order order = x == y ? Order::equal : of_numbers(x, y); order != Order::equal)
      return order;
  }
  return Py_SIZE(a) < Py_SIZE(b) ? Order::less : Order::other;
}

int is_less(PyObject *a, PyObject *b) {
  if (Order order = plain_order(a, b); order != Order::unknown)
    return order == Order::less;
  Ref first = Ref::borrow(a), second = Ref::borrow(b);
  return PyObject_RichCompareBool(a, b, Py_LT);
}

int precedes(PyObject *heap, Py_ssize_t i, Py_ssize_t j) {
  Py_ssize_t size = Py_SIZE(heap);
  int answer = is_less(items_of(heap)[i], items_of(heap)[j]);
  if (answer < 0 || Py_SIZE(heap) == size)
    return answer;
  PyErr_SetString(PyExc_RuntimeError, "list changed size during iteration");
  return -1;
}

int raise_item(PyObject *heap, Py_ssize_t at) {
  for (Py_ssize_t parent; at > 0; at = parent) {
    parent = (at - 1) / 2;
    if (int rises = precedes(heap, at, parent); rises <= 0)
      return rises;
    std::swap(items_of(heap)[at], items_of(heap)[parent]);
  }
  return 0;
}

int64_t heap_push(PyObject *heap, PyTypeObject *type, int64_t bits) {
  return list_append(heap, type, bits) < 0 ? -1 : raise_item(heap, Py_SIZE(heap) - 1);
}

// To leave the list in the order that heapq does, the last item sinks all the way and then rises.
PyObject *heap_pop(PyObject *heap) {
  PyObject *last = list_pop(heap, -1);
  if (!last || Py_SIZE(heap) == 0)
    return last;
  Ref least = Ref::steal(std::exchange(items_of(heap)[0], last));
  Py_ssize_t at = 0;
  for (Py_ssize_t child = 1; child < Py_SIZE(heap); at = child, child = 2 * at + 1) {
    int goes_left = child + 1 < Py_SIZE(heap) ? precedes(heap, child, child + 1) : 1;
    if (goes_left < 0)
      return nullptr;
    child += !goes_left;
    std::swap(items_of(heap)[at], items_of(heap)[child]);
  }
  return raise_item(heap, at) < 0 ? nullptr : least.release();
}

template <bool Right> int64_t bisect(PyObject *list, PyObject *item) {
  Py_ssize_t low = 0, high = Py_SIZE(list);
  while (low < high) {
    Py_ssize_t middle = (low + high) / 2;
    if (middle >= Py_SIZE(list))
      return PyErr_SetString(PyExc_IndexError, "list index out of range"), -1;
    PyObject *other = items_of(list)[middle];
    int less = Right ? is_less(item, other) : is_less(other, item);
    if (less < 0)
      return -1;
    bool goes_up = less != Right;
    low = goes_up ? middle + 1 : low;
    high = goes_up ? high : middle;
  }
  return low;
}

PyObject *deque_item(PyObject *deque, int64_t index) {
  bool is_there = locate(index, Py_SIZE(deque));
  return is_there ? Py_TYPE(deque)->tp_as_sequence->sq_item(deque, index) : nullptr;
}

PyObject *next_or(PyObject *iterator, PyObject *otherwise) {
  PyObject *item = PyIter_Next(iterator);
  return item || PyErr_Occurred() ? item : Py_NewRef(otherwise);
}

// Before 3.12, a string that an extension made may not have its characters yet.
bool is_ready([[maybe_unused]] PyObject *text) {
#if PY_MINOR_VERSION == 11
  return PyUnicode_IS_READY(text);
#else
  return true;
#endif
}

bool is_character(PyObject *text) { return is_ready(text) && PyUnicode_GET_LENGTH(text) == 1; }

PyObject *text_item(PyObject *text, int64_t index) {
  if (!is_ready(text) || !locate(index, PyUnicode_GET_LENGTH(text)))
    return nullptr;
  return PyUnicode_FromOrdinal(PyUnicode_READ_CHAR(text, index));
}

PyObject *text_slice(PyObject *text, int64_t start, int64_t stop) {
  Py_ssize_t low = start, high = stop;
  if (!is_ready(text))
    return nullptr;
  PySlice_AdjustIndices(PyUnicode_GET_LENGTH(text), &low, &high, 1);
  return PyUnicode_Substring(text, low, high);
}

int64_t text_code(PyObject *text) {
  return is_character(text) ? int64_t{PyUnicode_READ_CHAR(text, 0)} : -1;
}

// 0, 1 or 2, as `a` is less than `b`, equal to it or greater.
int64_t text_order(PyObject *a, PyObject *b) {
  if (!is_character(a) || !is_character(b))
    return PyUnicode_Compare(a, b) + 1;
  Py_UCS4 x = PyUnicode_READ_CHAR(a, 0), y = PyUnicode_READ_CHAR(b, 0);
  return (x > y) + (x >= y);
}

int64_t text_has(PyObject *text, PyObject *part) {
  constexpr Py_ssize_t scanned = 16;
  if (!is_character(part) || !is_ready(text) || PyUnicode_GET_LENGTH(text) > scanned)
    return PyUnicode_Contains(text, part);
  bool found = false;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text); ++i)
    found |= PyUnicode_READ_CHAR(text, i) == PyUnicode_READ_CHAR(part, 0);
  return found;
}

} // namespace

bool find_numpy_scalars() {
  numpy_int = reinterpret_cast<PyTypeObject *>(import_from("numpy", "int64").release());
  if (numpy_int)
    numpy_float = reinterpret_cast<PyTypeObject *>(import_from("numpy", "float64").release());
  return numpy_float;
}

bool add_sequence_symbols(PyObject *symbols) {
  return add_symbol(symbols, "sot_list_set", list_set) &&
         add_symbol(symbols, "sot_list_append", list_append) &&
         add_symbol(symbols, "sot_list_pop", list_pop) &&
         add_symbol(symbols, "sot_list_slice", list_slice) &&
         add_symbol(symbols, "sot_heap_push", heap_push) &&
         add_symbol(symbols, "sot_heap_pop", heap_pop) &&
         add_symbol(symbols, "sot_bisect_left", bisect<false>) &&
         add_symbol(symbols, "sot_bisect_right", bisect<true>) &&
         add_symbol(symbols, "sot_deque_item", deque_item) &&
         add_symbol(symbols, "sot_next_or", next_or) &&
         add_symbol(symbols, "sot_text_item", text_item) &&
         add_symbol(symbols, "sot_text_slice", text_slice) &&
         add_symbol(symbols, "sot_text_code", text_code) &&
         add_symbol(symbols, "sot_text_order", text_order) &&
         add_symbol(symbols, "sot_text_has", text_has);
}

} // namespace sot
