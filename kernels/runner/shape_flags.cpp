#include "runner/shape_flags.h"

#include <stdlib.h>
#include <string.h>

#include "runner/failure.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr int kNotChosen = -1;

// `axis_sizes` is null if no axis varies.
void choose(const char* flag, const char* text, const edgeinfer_tensor& tensor,
            const int* axis_sizes, int* sizes) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    char* end;
    const long long length = strtoll(text, &end, 10);
    const bool is_last = axis + 1 == tensor.rank;
    if (end == text || (is_last ? *end != '\0' : !*end || !strchr("xX,", *end))) {
      fail(Exit::bad_input, "--shape %s: the input has %d axes, written as in 1x128", flag,
           tensor.rank);
    }
    text = end + !is_last;
    const int size = axis_sizes ? axis_sizes[axis] : kFixed;
    const long long most = tensor.shape[axis];
    const long long least = size == kFixed ? most : kModel.sizes[size].least;
    if (length < least || length > most) {
      fail(Exit::bad_input, "--shape %s: axis %d takes from %lld to %lld", flag, axis, least, most);
    }
    if (size == kFixed) continue;
    if (sizes[size] != kNotChosen && sizes[size] != length) {
      fail(Exit::bad_input, "--shape %s: %s is already %d", flag, kModel.sizes[size].name,
           sizes[size]);
    }
    sizes[size] = static_cast<int>(length);
  }
}

void read_flag(const char* flag, int* sizes) {
  // The last sign, since a name may hold one.
  const char* sign = strrchr(flag, '=');
  if (!sign) fail(Exit::bad_input, "--shape takes NAME=1x128, not '%s'", flag);
  const auto name_length = static_cast<std::size_t>(sign - flag);
  const auto is_named = [&](const edgeinfer_tensor& tensor) {
    return strlen(tensor.name) == name_length && memcmp(tensor.name, flag, name_length) == 0;
  };
  const int* axis_sizes = kModel.input_sizes.data;
  for (const edgeinfer_tensor& input : kModel.inputs) {
    if (is_named(input)) return choose(flag, sign + 1, input, axis_sizes, sizes);
    if (axis_sizes) axis_sizes += input.rank;
  }
  for (const State& state : kModel.state) {
    if (is_named(state.largest))
      return choose(flag, sign + 1, state.largest, state.axis_sizes.data, sizes);
  }
  fail(Exit::bad_input, "--shape %s: the model has no such input; graph.txt lists them", flag);
}

// Before an inference starts.
bool is_known(int size) {
  for (const Steering& steering : kModel.steering) {
    if (steering.size == size) return true;
  }
  return size < kModel.given_sizes + kModel.kept_sizes.count;
}

bool meets_requirements(const int* sizes) {
  for (const Requirement& requirement : kModel.requirements) {
    bool is_settled = true;
    for (const int size : requirement.sizes) is_settled = is_settled && is_known(size);
    if (is_settled && requirement.violation.at(sizes) != 0) return false;
  }
  return true;
}

// A mask's length, for one, must follow the sizes that were chosen.
bool adjust(int size, int* sizes) {
  const SizeRange& range = kModel.sizes[size];
  for (sizes[size] = range.most; sizes[size] >= range.least; --sizes[size]) {
    if (meets_requirements(sizes)) return true;
  }
  sizes[size] = range.usual;
  return false;
}

}  // namespace

int* chosen_sizes(Span<const char*> flags) {
  int* sizes = allocate_array<int>(kModel.sizes.count);
  for (int size = 0; size < kModel.sizes.count; ++size) sizes[size] = kNotChosen;
  for (const char* flag : flags) read_flag(flag, sizes);
  bool* is_free = allocate_array<bool>(kModel.sizes.count);
  for (int size = 0; size < kModel.sizes.count; ++size) {
    is_free[size] = sizes[size] == kNotChosen;
    if (is_free[size]) sizes[size] = kModel.sizes[size].usual;
  }
  bool is_met = meets_requirements(sizes);
  for (int size = kModel.given_sizes + kModel.kept_sizes.count; !is_met && size-- > 0;) {
    is_met = is_free[size] && adjust(size, sizes);
  }
  free(is_free);
  return sizes;
}

}  // namespace EI_NAMESPACE::runtime
