// The constant description of a compiled model, which the generated code fills in.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ei/runtime/status.h"

namespace EI_NAMESPACE {
struct Preprocessing;
}

namespace EI_NAMESPACE::runtime {

struct CallFrame;
struct CpuFeature;

template <class T>
struct Span {
  const T* data = nullptr;
  int count = 0;

  constexpr Span() = default;
  template <int kCount>
  constexpr Span(const T (&items)[kCount]) : data(items), count(kCount) {}
  constexpr const T* begin() const { return data; }
  constexpr const T* end() const { return data + count; }
  constexpr const T& operator[](int index) const { return data[index]; }
};

// A trace is a copy of a tensor that its layer does not store. Only a dump has room for them.
enum class Space { arena, weights, input, output, state, trace };

// A constant, plus any formula of the sizes that vary.
struct Number {
  using Formula = int(const int* sizes);
  constexpr Number(std::int64_t value) : constant(value) {}
  constexpr Number(Formula& function, std::int64_t plus = 0) : constant(plus), formula(&function) {}
  std::int64_t at(const int* sizes) const { return formula ? constant + formula(sizes) : constant; }

  std::int64_t constant;
  Formula* formula = nullptr;
};

struct SizeRange {
  const char* name;
  const char* source;  // What gives it, unless an input does.
  int least, most;
  int usual;  // The greatest at which the model runs.
};

// Stands for a size, on an axis that does not vary.
constexpr int kFixed = -1;

// Sizes at which `violation` is not zero are an error.
struct Requirement {
  Number violation;
  Span<int> sizes;  // That it depends on, in order.
  const char* text;
};

// With this value, the input takes the branch of `size`'s usual value.
struct Steering {
  int size, input;
  std::int64_t value;
};

struct Axis {
  Number length;
  Number stride;  // In bytes.
};

// Where a tensor's elements lie. `index` numbers the input, the output or the arena's buffer.
struct Place {
  Space space;
  int index;
  Number offset;  // In bytes, from the start of its space, or of the input or output.
  edgeinfer_type type;
  int element_bytes;
  Span<Axis> axes;
  bool flipped = false;  // Bytes whose top bit is the opposite of the model's.

  std::size_t dense_bytes(const int* sizes) const {
    std::int64_t bytes = element_bytes;
    for (const Axis& axis : axes) bytes *= axis.length.at(sizes);
    return static_cast<std::size_t>(bytes);
  }
};

struct State {
  edgeinfer_tensor largest;  // As the model's input.
  Span<int> axis_sizes;
  // What an inference reads, and what it writes.
  Place before, after;
  std::size_t cleared_bytes;  // By a reset. None if it starts empty.
};

struct Layer {
  const char* name;
  Span<Place> writes;
  // Listed in debug builds only.
  Span<Place> reads;
  Span<Place> temporaries;
  int finds = kFixed;  // A size that it takes from its data.
};

struct ArenaBuffer {
  const char* name;
  std::size_t offset, bytes;
};

struct Model {
  const char* structure_hash;  // 64 hexadecimal digits.
  Span<CpuFeature> cpu_features;
  std::size_t alignment;
  std::size_t weights_bytes;  // Of the whole file, whose tensors start at `alignment`.
  std::size_t arena_bytes;
  std::size_t scratch_bytes;  // For each thread.
  std::size_t trace_bytes;    // For a dump.
  Span<edgeinfer_tensor> inputs, outputs;
  Span<Layer> layers;
  Span<ArenaBuffer> buffers;  // Listed in debug builds only.
  Span<const char*> labels;

  // All empty unless sizes vary. Those that the inputs give come first.
  Span<SizeRange> sizes;
  int given_sizes;
  Span<Requirement> requirements;
  Span<Steering> steering;
  Span<const std::int64_t*> least_shapes;
  // For each axis of each input, its size.
  Span<int> input_sizes;
  // For each axis of each output, its length, and a bound on that which the inputs' shapes give.
  Span<Number> output_lengths, output_room;

  std::size_t state_bytes;
  Span<State> state;
  // After the sizes that the inputs give come those that the context keeps: their next values.
  Span<Number> kept_sizes;

  // Null without preprocessing: the picture code is then left out of the bundle.
  const Preprocessing* preprocessing;
  const char* (*input_from_bmp)(const Model& model, const void* file, std::size_t bytes,
                                void* input, int* width, int* height, std::int64_t* shape);
  void (*infer)(const CallFrame& frame);
};

extern const Model kModel;

}  // namespace EI_NAMESPACE::runtime
