// Stand-ins for NumPy's linalg loops on the smallest matrices, where calling LAPACK costs many
// times the arithmetic. They round as OpenBLAS does, whose kernels for AVX-512 fuse every
// multiply-add, where those for AVX2 fuse only the ones in matrix products.
// `_lower/small_linalg.py` uses one only after it has given the installed library's bits.
#include <algorithm>
#include <cmath>

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "exports.h"
#include "plan.h"
#include "wide_code.h"

namespace nb = nanobind;

#define INLINED __attribute__((always_inline)) inline

namespace {

enum Routine { kInverse, kSolve, kSolveVector, kDeterminant, kLogDeterminant, kCholesky };

struct SmallLinalg {
  Routine routine;
  int order;
  bool fuses;
  Loop library; // for a matrix that is singular or not finite
};

struct Strided {
  char *data;
  npy_intp row_step, column_step;

  INLINED double &operator()(npy_intp row, npy_intp column) const {
    return *reinterpret_cast<double *>(data + row * row_step + column * column_step);
  }
};

template <int N, bool Fuses> class Square {
public:
  INLINED explicit Square(const Strided &source) {
    for (int i = 0; i < N; ++i) {
      rows_[i] = i;
      for (int j = 0; j < N; ++j)
        finite_ &= std::isfinite(a_[i][j] = source(i, j));
    }
  }

  // Column by column, each less its sum over the columns before it.
  INLINED bool factor() {
    if (!finite_)
      return false;
#pragma GCC unroll 4
    for (int j = 0; j < N; ++j) {
      for (int i = 1; i < N && j > 0; ++i)
        a_[i][j] -= sum(std::min(i, j), a_[i], [&](int k) { return a_[k][j]; });
      int pivot = j;
      for (int i = j + 1; i < N; ++i)
        pivot = std::abs(a_[i][j]) > std::abs(a_[pivot][j]) ? i : pivot;
      if (!std::isnormal(a_[pivot][j]))
        return false;
      if (pivot != j) {
        std::swap(a_[j], a_[pivot]);
        std::swap(rows_[j], rows_[pivot]);
        is_odd_ = !is_odd_;
      }
      inverses_[j] = 1 / a_[j][j];
      for (int i = j + 1; i < N; ++i)
        a_[i][j] *= inverses_[j];
    }
    return true;
  }

  // `right` gives the items of the right-hand side.
  template <class Right> INLINED bool solve(Right right, npy_intp columns, const Strided &out) {
    bool finite = true;
    for (npy_intp column = 0; column < columns; ++column) {
      double x[N];
      for (int i = 0; i < N; ++i)
        if (!std::isfinite(x[i] = right(rows_[i], column)))
          return false;
      substitute(x, columns == 1);
      for (int i = 0; i < N; ++i)
        finite &= std::isfinite(out(i, column) = x[i]);
    }
    return finite;
  }

  INLINED double log_determinant(double &sign) const {
    double total = 0;
    sign = is_odd_ ? -1 : 1;
    for (int i = 0; i < N; ++i) {
      sign = a_[i][i] < 0 ? -sign : sign;
      total += std::log(std::abs(a_[i][i]));
    }
    return total;
  }

  INLINED bool cholesky(const Strided &out) {
    if (!finite_)
      return false;
#pragma GCC unroll 4
    for (int j = 0; j < N; ++j) {
      for (int i = j; i < N && j > 0; ++i)
        a_[i][j] -= sum(j, a_[i], [&](int k) { return a_[j][k]; });
      if (!std::isnormal(a_[j][j]) || a_[j][j] < 0)
        return false;
      const double inverse = 1 / (a_[j][j] = std::sqrt(a_[j][j]));
      for (int i = 0; i < N; ++i)
        out(i, j) = i < j ? 0 : i == j ? a_[j][j] : a_[i][j] *= inverse;
    }
    return true;
  }

private:
  INLINED static double multiply_add(double a, double b, double c) {
    return Fuses ? std::fma(a, b, c) : a * b + c;
  }

  template <class Other> INLINED double sum(int count, const double *row, Other other) const {
    double total = 0;
    for (int k = 0; k < count; ++k)
      total = multiply_add(row[k], other(k), total);
    return total;
  }

  // A single column is divided by the diagonal. Several are solved in blocks of rows whose sizes
  // are powers of two. Three rows are two blocks, and the one's share in the other is summed before
  // it is taken away.
  INLINED void substitute(double *x, bool divides) const {
    const bool is_split = N == 3 && !divides;
    const auto less_block = [&](int i, int first, int end) __attribute__((always_inline)) {
      double total = 0;
      for (int k = first; k < end; ++k)
        total = std::fma(a_[i][k], x[k], total);
      x[i] -= total;
    };
#pragma GCC unroll 4
    for (int i = 1; i < N; ++i) {
      if (is_split && i == 2)
        less_block(i, 0, i);
      else
        for (int k = 0; k < i; ++k)
          x[i] = multiply_add(-x[k], a_[i][k], x[i]);
    }
#pragma GCC unroll 4
    for (int i = N - 1; i >= 0; --i) {
      for (int k = N - 1; k > i; --k) {
        if (is_split && k == 2)
          less_block(i, k, N);
        else
          x[i] = multiply_add(-x[k], a_[i][k], x[i]);
      }
      x[i] = divides ? x[i] / a_[i][i] : x[i] * inverses_[i];
    }
  }

  double a_[N][N], inverses_[N];
  int rows_[N];
  bool finite_ = true, is_odd_ = false;
};

constexpr int operand_count(Routine routine) {
  return routine == kSolve || routine == kSolveVector || routine == kLogDeterminant ? 3 : 2;
}

// `steps` are those within the matrices. False if the library must do the work.
template <int N, bool Fuses>
INLINED bool compute(const SmallLinalg &self, char **at, const npy_intp *sizes,
                     const npy_intp *steps) {
  Square<N, Fuses> a({at[0], steps[0], steps[1]});
  if (self.routine == kCholesky)
    return a.cholesky({at[1], steps[2], steps[3]});
  if (!a.factor())
    return false;
  switch (self.routine) {
  case kInverse:
    return a.solve([](int i, npy_intp j) { return i == j ? 1.0 : 0.0; }, N,
                   {at[1], steps[2], steps[3]});
  case kSolve:
    return a.solve(Strided{at[1], steps[2], steps[3]}, sizes[2], {at[2], steps[4], steps[5]});
  case kSolveVector:
    return a.solve(Strided{at[1], steps[2], 0}, 1, {at[2], steps[3], 0});
  default:
    double &first = *reinterpret_cast<double *>(at[1]);
    const double logarithm = a.log_determinant(first);
    if (self.routine == kDeterminant)
      first *= std::exp(logarithm);
    else
      *reinterpret_cast<double *>(at[2]) = logarithm;
    return true;
  }
}

template <bool Fuses>
INLINED bool compute_any(const SmallLinalg &self, char **at, const npy_intp *sizes,
                         const npy_intp *steps) {
  return self.order == 2   ? compute<2, Fuses>(self, at, sizes, steps)
         : self.order == 3 ? compute<3, Fuses>(self, at, sizes, steps)
                           : compute<4, Fuses>(self, at, sizes, steps);
}

// It has the form of NumPy's loops, and raises the invalid flag as they do.
SOT_WIDE_CODE void small_loop(char **pointers, const npy_intp *sizes, const npy_intp *steps,
                              void *data) {
  const auto &self = *static_cast<const SmallLinalg *>(data);
  const int count = operand_count(self.routine);
  for (npy_intp item = 0; item < sizes[0]; ++item) {
    char *at[3] = {};
    for (int i = 0; i < count; ++i)
      at[i] = pointers[i] + item * steps[i];
    const bool done = self.fuses ? compute_any<true>(self, at, sizes, steps + count)
                                 : compute_any<false>(self, at, sizes, steps + count);
    if (!done) {
      const npy_intp one[] = {1, self.order, self.routine == kSolve ? sizes[2] : 0};
      self.library.function(at, one, steps, self.library.data);
    }
  }
}

using Address = std::pair<uintptr_t, uintptr_t>;

void init(SmallLinalg *self, const std::string &name, int order, bool fuses, Address library) {
  const std::string names[] = {"inv", "solve", "solve1", "det", "slogdet", "cholesky_lo"};
  const auto *found = std::find(std::begin(names), std::end(names), name);
  if (found == std::end(names) || order < 2 || order > 4)
    throw nb::value_error("SmallLinalg has no such loop");
  const Loop loop{reinterpret_cast<PyUFuncGenericFunction>(library.first),
                  reinterpret_cast<void *>(library.second)};
  new (self) SmallLinalg{static_cast<Routine>(found - names), order, fuses, loop};
}

// Takes the loop's operands and results, each with one leading axis.
void run(SmallLinalg &self, const nb::args &operands) {
  const int count = operand_count(self.routine);
  if (static_cast<int>(operands.size()) != count)
    throw nb::type_error("run() needs each operand and result of the loop");
  char *pointers[3];
  npy_intp sizes[] = {0, self.order, 0};
  std::vector<npy_intp> steps(count);
  for (int i = 0; i < count; ++i) {
    const auto array = nb::cast<nb::ndarray<double>>(operands[i], false);
    pointers[i] = reinterpret_cast<char *>(array.data());
    sizes[0] = array.shape(0);
    sizes[2] = array.shape(array.ndim() - 1);
    steps[i] = array.stride(0) * sizeof(double);
    for (size_t axis = 1; axis < array.ndim(); ++axis)
      steps.push_back(array.stride(axis) * sizeof(double));
  }
  small_loop(pointers, sizes, steps.data(), &self);
}

} // namespace

SOT_BIND(m) {
  nb::class_<SmallLinalg>(m, "SmallLinalg")
      .def("__init__", init)
      .def("run", run)
      .def_prop_ro("loop", [](const SmallLinalg &self) {
        return Address(reinterpret_cast<uintptr_t>(&small_loop),
                       reinterpret_cast<uintptr_t>(&self));
      });
}
