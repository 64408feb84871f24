// Single products of vectors and matrices, by NumPy's own loops and so by its BLAS.
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include <nanobind/ndarray.h>

#include "exports.h"
#include "float_flags.h"
#include "memory.h"
#include "routines.h"
#include "wide_code.h"

namespace nb = nanobind;

namespace {

constexpr int64_t kLongProduct = 8 * kLongWork; // in multiplications
constexpr int64_t kMaxScanned = 256;            // beyond this, reading the flags costs less

// What the loop for `(m, n), (n, p) -> (m, p)` takes: four sizes and nine steps.
struct Layout {
  npy_intp runs, m, n, p;
  npy_intp run_steps[3], a[2], b[2], out[2];
};

// The bits of `options`. The lowest four are the watched float flags.
constexpr int64_t kUnderflow = 4, kWatched = 15, kAsDot = 16, kSingle = 32, kDouble = 64;

// One more in an exponent that is all ones carries into the sign.
template <class Float> SOT_WIDE_CODE bool all_finite(const char *data, int64_t count) {
  using Bits = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  constexpr Bits kMagnitude = ~Bits{0} >> 1;
  constexpr Bits kExponentUnit = Bits{1} << (std::numeric_limits<Float>::digits - 1);
  Bits carried = 0;
  for (int64_t i = 0; i < count; ++i) {
    Bits item;
    std::memcpy(&item, data + i * sizeof item, sizeof item);
    carried |= (item & kMagnitude) + kExponentUnit;
  }
  return carried <= kMagnitude;
}

void run_loop(PyUFuncGenericFunction loop, const Layout &layout, char *a, char *b, char *out) {
  char *pointers[] = {a, b, out};
  loop(pointers, &layout.runs, layout.run_steps, nullptr);
}

bool raises_no_flag(PyUFuncGenericFunction loop, const Layout &layout, char *a, char *b, char *out,
                    int64_t watched) {
  const unsigned flags = flags_from_numpy(static_cast<unsigned>(watched));
  const WithoutGil released(static_cast<double>(layout.m) * layout.n * layout.p > kLongProduct);
  take_flags(flags);
  run_loop(loop, layout, a, b, out);
  return !take_flags(flags);
}

// Any error but an underflow leaves a result that is not finite.
template <class Float>
bool multiply(PyUFuncGenericFunction loop, const Layout &layout, char *a, char *b, char *out,
              int64_t watched) {
  const int64_t count = layout.m * layout.p;
  if (count <= kMaxScanned && layout.n <= kLongProduct / kMaxScanned && !(watched & kUnderflow)) {
    run_loop(loop, layout, a, b, out);
    if (!watched || all_finite<Float>(out, count))
      return true;
  }
  return raises_no_flag(loop, layout, a, b, out, watched);
}

// An operand as `np.dot` gives it to BLAS: itself, or a copy in C order.
template <class Float> class DotOperand {
public:
  DotOperand(char *given, npy_intp rows, npy_intp columns, npy_intp *steps) : data(given) {
    constexpr npy_intp kSize = sizeof(Float);
    const bool is_matrix = rows > 1 && columns > 1;
    if (is_matrix ? (steps[1] == kSize && steps[0] == columns * kSize) ||
                        (steps[0] == kSize && steps[1] == rows * kSize)
                  : rows * columns <= 1 || steps[columns > 1] > 0)
      return;
    data = copy_ = allocate_buffer(rows * columns * kSize);
    if (!copy_)
      return;
    const int64_t shape[] = {rows, columns}, dense[] = {columns * kSize, kSize};
    PairWalk(2, shape, dense, steps).template copy<kSize>(copy_, given);
    steps[0] = dense[0];
    steps[1] = dense[1];
  }
  DotOperand(const DotOperand &) = delete;
  ~DotOperand() { release_buffer(copy_); }

  char *data; // null without memory

private:
  char *copy_ = nullptr;
};

template <class Float>
bool multiply_as_dot(PyUFuncGenericFunction loop, Layout layout, char *a, char *b, char *out,
                     int64_t watched) {
  if (layout.m == 0 || layout.n == 0 || layout.p == 0)
    return multiply<Float>(loop, layout, a, b, out, watched);
  if (layout.n == 1 && layout.m * layout.p == 1) { // no sum, so a zero keeps its sign
    const Float product = *reinterpret_cast<Float *>(a) * *reinterpret_cast<Float *>(b);
    const bool done = multiply<Float>(loop, layout, a, b, out, watched);
    *reinterpret_cast<Float *>(out) = product;
    return done;
  }
  if (layout.n == 1) // `dot` scales here and `matmul` adds to zero, which agree on ordinary numbers
    return raises_no_flag(loop, layout, a, b, out, kWatched) &&
           all_finite<Float>(out, layout.m * layout.p);
  const DotOperand<Float> left(a, layout.m, layout.n, layout.a);
  const DotOperand<Float> right(b, layout.n, layout.p, layout.b);
  return left.data && right.data &&
         multiply<Float>(loop, layout, left.data, right.data, out, watched);
}

template <class Float>
Float usual_dot(PyArray_DotFunc *dot, char *a, int64_t a_step, char *b, int64_t b_step, int64_t n) {
  if (n == 1 || n > kLongProduct || must_leave_to_blas(n) || a_step <= 0 || b_step <= 0)
    return std::numeric_limits<Float>::quiet_NaN();
  Float total;
  dot(a, a_step, b, b_step, &total, n, nullptr);
  return total;
}

template <class Float> using Items = nb::ndarray<Float, nb::c_contig>;

template <class Float> void add_products(Items<Float> totals, Items<Float> a, Items<Float> b) {
  if (a.size() != totals.size() || b.size() != totals.size())
    throw nb::value_error("add_products() needs arrays of one size");
  for (size_t i = 0; i < totals.size(); ++i)
    totals.data()[i] = std::fma(a.data()[i], b.data()[i], totals.data()[i]);
}

} // namespace

extern "C" {

// Writes the product in C order, or gives 0 where NumPy must do the work itself.
int64_t sot_product(PyUFuncGenericFunction loop, const Layout *layout, char *a, char *b, char *out,
                    int64_t options) {
  if (must_leave_to_blas(static_cast<double>(layout->m) * layout->n * layout->p))
    return 0;
  const int64_t watched = options & kWatched;
  bool done;
  if (options & kDouble)
    done = options & kAsDot ? multiply_as_dot<double>(loop, *layout, a, b, out, watched)
                            : multiply<double>(loop, *layout, a, b, out, watched);
  else if (options & kSingle)
    done = options & kAsDot ? multiply_as_dot<float>(loop, *layout, a, b, out, watched)
                            : multiply<float>(loop, *layout, a, b, out, watched);
  else
    done = raises_no_flag(loop, *layout, a, b, out, watched);
  if (has_exception()) { // no memory for a work space, which NumPy will report itself
    PyErr_Clear();
    return 0;
  }
  return done;
}

// The product of two vectors, on which `dot` and `matmul` agree. If it is not finite, the caller
// must ask `sot_product`.
double sot_dot_double(char *a, int64_t a_step, char *b, int64_t b_step, int64_t n) {
  return usual_dot<double>(functions_of(NPY_DOUBLE)->dotfunc, a, a_step, b, b_step, n);
}

float sot_dot_float(char *a, int64_t a_step, char *b, int64_t b_step, int64_t n) {
  return usual_dot<float>(functions_of(NPY_FLOAT)->dotfunc, a, a_step, b, b_step, n);
}
}

SOT_EXPORT(sot_product);
SOT_EXPORT(sot_dot_double);
SOT_EXPORT(sot_dot_float);

SOT_BIND(m) {
  const auto exact = nb::arg().noconvert();
  m.def("add_products", add_products<double>, exact, exact, exact);
  m.def("add_products", add_products<float>, exact, exact, exact);
}
