#include "runner/check.h"

#include <math.h>
#include <string.h>

#include "runner/failure.h"
#include "runner/tensor_file.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr std::uint32_t kCheckVersion = 1;

// What a budget bounds: each value's error, or the root mean square of those that share it.
enum Rule : std::uint32_t { kEachValue = 0, kRootMeanSquare = 1 };

bool is_float(const edgeinfer_tensor& tensor) {
  return tensor.type == EDGEINFER_FLOAT16 || tensor.type == EDGEINFER_FLOAT32 ||
         tensor.type == EDGEINFER_FLOAT64;
}

// A tensor file of the version and the rule, the inputs, and each output followed by its budgets.
class CheckFile {
 public:
  CheckFile(const char* path, Session& session) {
    const std::size_t count = static_cast<std::size_t>(first_output() + 2 * kModel.outputs.count);
    auto* tensors = allocate_array<edgeinfer_tensor>(count);
    data_ = allocate_array<void*>(count);
    Span<edgeinfer_tensor> layout;
    layout.data = tensors;
    const auto add = [&](const edgeinfer_tensor& tensor, void* place = nullptr) {
      tensors[layout.count] = tensor;
      data_[layout.count++] = place ? place : allocate_or_fail(tensor.bytes);
    };
    const std::int64_t two = 2, none = 0;
    add({"", EDGEINFER_UINT32, 1, &two, 2, sizeof header_}, &header_);
    for (int index = 0; index < kModel.inputs.count; ++index) {
      add(kModel.inputs[index], session.input(index));
    }
    for (const edgeinfer_tensor& output : kModel.outputs) {
      add(output);
      const std::size_t elements = is_float(output) ? output.elements : 0;
      add({"", EDGEINFER_FLOAT64, is_float(output) ? output.rank : 1,
           is_float(output) ? output.shape : &none, elements, elements * sizeof(double)});
    }
    ShapedTensors shaped(layout);
    FILE* file = open_or_fail(path, "rb");
    if (read_tensors(file, layout, data_, 0, 1, has_shapes() ? &shaped : nullptr) ||
        !is_valid(shaped)) {
      fail(Exit::bad_input,
           "cannot use %s: it is damaged, or is not the version %u check file that `edgeinfer "
           "package` made for this bundle",
           path, kCheckVersion);
    }
    fclose(file);
    session.set_shapes(shaped.shapes() + 1);
    for (int index = 0; index < kModel.outputs.count; ++index) {
      const edgeinfer_tensor& output = shaped[first_output() + 2 * index];
      for (int axis = 0; axis < output.rank; ++axis)
        outputs_.resize(index, axis, output.shape[axis]);
    }
    free(tensors);
  }

  ~CheckFile() {
    for (int at = 0; at < 2 * kModel.outputs.count; ++at) free(data_[first_output() + at]);
    free(data_);
  }
  CheckFile(const CheckFile&) = delete;
  CheckFile& operator=(const CheckFile&) = delete;

  Rule rule() const { return header_.rule; }
  const edgeinfer_tensor& output(int index) const { return outputs_[index]; }
  const void* expected(int output) const { return data_[first_output() + 2 * output]; }
  const double* budgets(int output) const {
    return static_cast<const double*>(data_[first_output() + 2 * output + 1]);
  }

 private:
  static int first_output() { return 1 + kModel.inputs.count; }

  bool is_valid(const ShapedTensors& shaped) const {
    for (int index = 0; index < kModel.outputs.count; ++index) {
      const edgeinfer_tensor& output = shaped[first_output() + 2 * index];
      for (std::size_t at = 0; is_float(output) && at < output.elements; ++at) {
        if (!isfinite(budgets(index)[at]) || budgets(index)[at] <= 0) return false;
      }
    }
    return header_.version == kCheckVersion && header_.rule <= kRootMeanSquare;
  }

  struct {
    std::uint32_t version;
    Rule rule;
  } header_{};
  void** data_;
  ShapedTensors outputs_{kModel.outputs};
};

double from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
  if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

double float_at(const void* data, edgeinfer_type type, std::size_t at) {
  if (type == EDGEINFER_FLOAT16) return from_half(static_cast<const std::uint16_t*>(data)[at]);
  if (type == EDGEINFER_FLOAT32) return static_cast<const float*>(data)[at];
  return static_cast<const double*>(data)[at];
}

void check_integers(const edgeinfer_tensor& output, const void* actual, const void* expected) {
  for (std::size_t at = 0; at < output.bytes; ++at) {
    if (static_cast<const char*>(actual)[at] != static_cast<const char*>(expected)[at]) {
      fail(Exit::check_failed, "the output '%s' differs from the verified one at element %zu",
           output.name, at / (output.bytes / output.elements));
    }
  }
}

struct Difference {
  double budget, size;
};

int by_budget(const void* a, const void* b) {
  const double left = static_cast<const Difference*>(a)->budget;
  const double right = static_cast<const Difference*>(b)->budget;
  return (left > right) - (left < right);
}

// Reorders `differences`.
double check_root_mean_squares(const char* name, Difference* differences, std::size_t count) {
  qsort(differences, count, sizeof *differences, by_budget);
  double used = 0;
  for (std::size_t begin = 0, end = 0; begin < count; begin = end) {
    const double budget = differences[begin].budget;
    double sum = 0;
    for (; end < count && differences[end].budget == budget; ++end) {
      sum += differences[end].size * differences[end].size;
    }
    const double noise = sqrt(sum / static_cast<double>(end - begin));
    if (noise > budget) {
      fail(Exit::check_failed,
           "the output '%s' differs from the verified one by a root mean square of %.3g, where "
           "%.3g is allowed",
           name, noise, budget);
    }
    used = fmax(used, noise / budget);
  }
  return used;
}

double check_floats(const edgeinfer_tensor& output, const void* actual, const void* expected,
                    const double* budgets, Rule rule) {
  auto* differences = allocate_array<Difference>(rule == kRootMeanSquare ? output.elements : 0);
  std::size_t count = 0;
  double used = 0;
  for (std::size_t at = 0; at < output.elements; ++at) {
    const double ours = float_at(actual, output.type, at);
    const double theirs = float_at(expected, output.type, at);
    if (!isfinite(theirs) && (ours == theirs || (isnan(ours) && isnan(theirs)))) continue;
    const double size = fabs(ours - theirs);
    if (rule == kRootMeanSquare && isfinite(size)) {
      differences[count++] = {budgets[at], size};
    } else if (size <= budgets[at]) {
      used = fmax(used, size / budgets[at]);
    } else {
      fail(Exit::check_failed,
           "the output '%s' differs from the verified one at element %zu: %.9g against %.9g, "
           "where an error of %.3g is allowed",
           output.name, at, ours, theirs, budgets[at]);
    }
  }
  used = fmax(used, check_root_mean_squares(output.name, differences, count));
  free(differences);
  return used;
}

}  // namespace

double check_outputs(Session& session, const char* path) {
  const CheckFile file(path, session);
  session.run();
  double used = 0;
  for (int index = 0; index < kModel.outputs.count; ++index) {
    const edgeinfer_tensor& output = session.context().shapes().outputs()[index];
    for (int axis = 0; axis < output.rank; ++axis) {
      if (output.shape[axis] == file.output(index).shape[axis]) continue;
      fail(Exit::check_failed, "the output '%s' differs from the verified one in its shape",
           output.name);
    }
    const void *actual = session.output(index), *expected = file.expected(index);
    if (is_float(output)) {
      used = fmax(used, check_floats(output, actual, expected, file.budgets(index), file.rule()));
    } else {
      check_integers(output, actual, expected);
    }
  }
  return used;
}

}  // namespace EI_NAMESPACE::runtime
