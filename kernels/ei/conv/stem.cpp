#include "ei/conv/stem.h"

#include "ei/conv/row_copy.h"
#include "ei/conv/winograd_transforms.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kPoints = 6;
constexpr int kOutputRows = 3;
constexpr int kInputRows = 11;
constexpr Index kLineFloats = 16;

struct Scratch {
  Scratch(const StemConv& op, std::byte* bytes)
      : plane_pitch(round_up(Index{op.block_pixels} * op.output.channels, kLineFloats)),
        row_pitch(round_up(Index{(op.block_pixels - 1) * op.window.x.stride + op.window.x.kernel} *
                               op.input.channels,
                           kLineFloats)),
        outputs(reinterpret_cast<float**>(bytes)),
        inputs(outputs + op.block_pixels),
        planes(
            reinterpret_cast<float*>(bytes + round_up(3 * op.block_pixels * sizeof(float*), 64))),
        rows(planes + kPoints * plane_pitch) {}

  Index plane_pitch, row_pitch;
  float** outputs;
  float** inputs;
  float* planes;
  float* rows;
};

// Rows 2p and 2p + 1 come to hold the even and the odd rows' values at point p.
void transform_rows(const StemConv& op, int image, int top, Range xs, const Scratch& scratch) {
  const WindowAxis& slide = op.window.x;
  const Range columns{slide.first(xs.begin), slide.first(xs.end - 1) + slide.kernel};
  const Index pitch = scratch.row_pitch, length = columns.size() * op.input.channels;
  for (int row = 0; row < kInputRows; ++row) {
    copy_row(op.input, op.input_channel_pitch, image, op.window.y.first(top) + row, columns,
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
  Product product;
  product.pixels = pixels;
  product.channels = op.output.channels;
  product.inputs = scratch.inputs;
  product.runs = 2;
  product.depth = op.window.x.kernel * op.input.channels;
  product.outputs = scratch.outputs;
  for (int p = 0; p < kPoints; ++p) {
    if (p == kPoints - 1) product.last_depth = 0;
    product.input_offset = 2 * p * scratch.row_pitch;
    product.output_offset = p * scratch.plane_pitch;
    product.weights = op.weights + p * 2 * product.depth * round_up(product.channels, kLanes);
    multiply(product);
  }
}

// A null row is one that was not asked for.
void write_rows(const StemConv& op, Range xs, const Scratch& scratch,
                float* const (&rows)[kOutputRows]) {
  const Vec low = op.epilogue.low(), high = op.epilogue.high();
  const Index plane_pitch = scratch.plane_pitch;
  const float* const biases = op.bias;
  for (Index x = xs.begin; x < xs.end; ++x) {
    const float* from = scratch.outputs[x - xs.begin];
    const Index at = x * op.output.pixel_pitch;
    for_vectors(op.output.channels, [&](Index channel) {
      Vec points[kPoints], result[kOutputRows];
      EI_UNROLL
      for (int p = 0; p < kPoints; ++p) points[p] = load(from + p * plane_pitch + channel);
      transform_output(points, result);
      const Vec bias = load(biases + channel);
      EI_UNROLL
      for (int row = 0; row < kOutputRows; ++row) {
        if (rows[row]) store(rows[row] + at + channel, clamp(result[row] + bias, low, high));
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
    scratch.inputs[2 * x] = scratch.rows + x * op.window.x.stride * op.input.channels;
    scratch.inputs[2 * x + 1] = scratch.inputs[2 * x] + scratch.row_pitch;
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
      if (wanted[row]) op.epilogue.finish_row(op.output, image, top + row);
    }
  }
}

void run(const Workers& workers, const StemConv& op) { run_by_rows(workers, op); }

}  // namespace EI_NAMESPACE
