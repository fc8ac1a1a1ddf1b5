#include "ei/ops/determinant.h"

namespace EI_NAMESPACE {
namespace {

// Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, Index size) {
  double product = 1;
  for (Index k = 0; k < size; ++k) {
    double* const top = matrix + k * size;
    double* pivot = top;
    for (Index row = k; row < size; ++row) {
      double* const other = matrix + row * size;
      if (other[k] != other[k]) return other[k];
      if (__builtin_fabs(other[k]) > __builtin_fabs(pivot[k])) pivot = other;
    }
    if (pivot[k] == 0) return 0;
    product *= pivot == top ? pivot[k] : -pivot[k];
    for (Index i = k; i < size; ++i) {
      const double moved = top[i];
      top[i] = pivot[i];
      pivot[i] = moved;
    }
    for (Index row = k + 1; row < size; ++row) {
      double* const other = matrix + row * size;
      const double factor = other[k] / top[k];
      for (Index i = k + 1; i < size; ++i) other[i] -= factor * top[i];
    }
  }
  return product;
}

}  // namespace

void run(const Workers& workers, const Determinant& op) {
  const Index elements = op.size * op.size;
  workers.for_ranges(op.count, elements * op.size, [&](Range range, std::byte* scratch) {
    double* const matrix = reinterpret_cast<double*>(scratch);
    for (Index item = range.begin; item < range.end; ++item) {
      for (Index i = 0; i < elements; ++i) matrix[i] = op.input[item * elements + i];
      op.output[item] = static_cast<float>(determinant(matrix, op.size));
    }
  });
}

}  // namespace EI_NAMESPACE
