#include "ei/conv/stem.h"

#include "ei/conv/row_copy.h"
#include "ei/conv/winograd_transforms.h"
#include "ei/gemm/writer.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kPoints = StemConv::kPoints;
constexpr int kOutputRows = 3;
constexpr int kInputRows = 11;

struct Scratch {
  Scratch(const StemConv& op, std::byte* bytes)
      : plane_pitch(op.plane_pitch()),
        row_pitch(op.row_pitch()),
        outputs(reinterpret_cast<void**>(bytes)),
        inputs(outputs + op.block_pixels),
        planes(reinterpret_cast<float*>(bytes + op.pointer_bytes())),
        rows(planes + kPoints * plane_pitch) {}

  Index plane_pitch, row_pitch;
  void** outputs;
  void** inputs;
  float* planes;
  float* rows;
};

// Rows 2p and 2p + 1 come to hold the even and the odd rows' values at point p.
void transform_rows(const StemConv& op, int image, int top, Range xs, const Scratch& scratch) {
  const WindowAxis& axis = op.window.x;
  const Range columns{axis.first(xs.begin), axis.first(xs.end - 1) + axis.kernel};
  const Index pitch = scratch.row_pitch, length = columns.size() * op.input.channels;
  for (int row = 0; row < kInputRows; ++row) {
    copy_row(op.input, op.input_channel_pitch, image, op.window.y.first(top) + row, columns, 0,
             scratch.rows + row * pitch);
  }
  for (Index at = 0; at < length; at += kLanes) {
    EI_UNROLL
    for (int phase = 0; phase < 2; ++phase) {
      float* first = scratch.rows + phase * pitch + at;
      Vec column[kPoints], result[kPoints];
      EI_UNROLL
      for (int p = 0; p < kPoints; ++p)
        column[p] = p + phase < kPoints ? load(first + 2 * p * pitch) : Vec{};
      transform_input(column, result);
      EI_UNROLL
      for (int p = 0; p < kPoints; ++p) store(first + 2 * p * pitch, result[p]);
    }
  }
}

void multiply_points(const StemConv& op, int pixels, const Scratch& scratch) {
  Gemm gemm;
  gemm.inputs = scratch.inputs;
  gemm.runs = 2;
  gemm.depth = op.window.x.kernel * op.input.channels;
  gemm.output = {pixels, scratch.outputs, nullptr, 0, op.output.channels};
  for (int p = 0; p < kPoints; ++p) {
    if (p == kPoints - 1) gemm.last_depth = 0;
    gemm.input_offset = 2 * p * scratch.row_pitch;
    gemm.output.offset = p * scratch.plane_pitch;
    gemm.weights = op.weights.after(p * round_up(op.output.channels, kLanes), 2 * gemm.depth);
    multiply(gemm);
  }
}

// A null row is one that was not asked for.
void write_rows(const StemConv& op, Range xs, const Scratch& scratch,
                float* const (&rows)[kOutputRows]) {
  const Clip<float> clip(op.epilogue);
  const Index plane_pitch = scratch.plane_pitch;
  const auto* const biases = static_cast<const float*>(op.epilogue.bias);
  for (Index x = xs.begin; x < xs.end; ++x) {
    const float* from = scratch.planes + (x - xs.begin) * op.output.channels;
    const Index at = x * op.output.pixel_pitch;
    for_vectors<kLanes>(op.output.channels, [&](Index channel) {
      Vec points[kPoints], result[kOutputRows];
      EI_UNROLL
      for (int p = 0; p < kPoints; ++p) points[p] = load(from + p * plane_pitch + channel);
      transform_output(points, result);
      const Vec bias = load(biases + channel);
      EI_UNROLL
      for (int row = 0; row < kOutputRows; ++row) {
        if (rows[row]) store(rows[row] + at + channel, clip(result[row] + bias));
      }
    });
  }
}

}  // namespace

// Threes of rows count from the top of the image, whatever `rows` is, so that a value does not
// depend on how the image was divided.
void compute_rows(const StemConv& op, int image, Range rows, std::byte* bytes) {
  const Scratch scratch(op, bytes);
  for (Index x = 0; x < op.block_pixels; ++x) {
    float* const even = scratch.rows + x * op.window.x.stride * op.input.channels;
    scratch.inputs[2 * x] = even;
    scratch.inputs[2 * x + 1] = even + scratch.row_pitch;
    scratch.outputs[x] = scratch.planes + x * op.output.channels;
  }
  const Index blocks = divide_up(op.output.width, op.block_pixels);
  for (auto top = static_cast<int>(rows.begin - rows.begin % kOutputRows); top < rows.end;
       top += kOutputRows) {
    float* wanted[kOutputRows];
    for (int y = top; y < top + kOutputRows; ++y) {
      wanted[y - top] = y >= rows.begin && y < rows.end ? op.output.row(image, y) : nullptr;
    }
    for (Index block = 0; block < blocks; ++block) {
      const Range xs = share(op.output.width, blocks, block);
      transform_rows(op, image, top, xs, scratch);
      multiply_points(op, static_cast<int>(xs.size()), scratch);
      write_rows(op, xs, scratch, wanted);
    }
    for (int row = 0; row < kOutputRows; ++row) {
      if (wanted[row]) finish_row(finish<float>, op.epilogue, op.output, image, top + row);
    }
  }
}

}  // namespace EI_NAMESPACE
