// The mask's sum is linear between the centres of two prototype pixels, so each row of the frame is
// a few runs whose ends are found by a division. No frame pixel is computed on its own.
#include "ei/vision/masks.h"

#include <math.h>
#include <string.h>

#include <algorithm>

namespace EI_NAMESPACE {
namespace {

// One axis of a box: its frame pixels, and the prototype pixels ("cells") that they lie among.
struct Extent {
  int begin, end;
  int first_cell, cells;
  double origin, step;  // A frame pixel's centre is at origin + pixel * step, from the first cell.

  Extent(const AxisMapping& axis, int all_cells, float low, float high)
      : begin(static_cast<int>(ceil(axis.clip(low)))),
        end(static_cast<int>(ceil(axis.clip(high)))) {
    const double cells_per_pixel = all_cells / axis.input_size;
    step = axis.resized_size / axis.size * cells_per_pixel;
    origin = (0.5 - axis.start) * step + axis.corner * cells_per_pixel - 0.5;
    const auto cell = [&](double at) {
      return static_cast<int>(std::clamp(at, 0.0, all_cells - 1.0));
    };
    first_cell = cell(origin + begin * step);
    cells = cell(origin + (end - 1) * step + 1) - first_cell + 1;
    origin -= first_cell;
  }

  // The first frame pixel whose centre is past `position`.
  int pixel_after(double position) const {
    const double pixel = floor((position - origin) / step) + 1;
    return pixel > end ? end : pixel > begin ? static_cast<int>(pixel) : begin;
  }
};

void paint_row(const Extent& x, const float* line, std::uint8_t value, std::uint8_t* row) {
  const auto paint = [&](int begin, int end) {
    if (end > begin) memset(row + begin, value, static_cast<std::size_t>(end - begin));
  };
  int start = x.begin;
  bool inside = line[0] > 0;
  for (int cell = 1; cell < x.cells; ++cell) {
    if ((line[cell] > 0) == inside) continue;
    const int edge = x.pixel_after(cell - double{line[cell]} / (line[cell] - line[cell - 1]));
    if (inside) paint(start, edge);
    start = edge;
    inside = !inside;
  }
  if (inside) paint(start, x.end);
}

}  // namespace

void paint_mask(const Layout& layout, Outputs outputs, const FrameMapping& mapping,
                const Detection& found, float* scratch, std::uint8_t value, std::uint8_t* image,
                Index stride) {
  if (!(found.left < found.right && found.top < found.bottom)) return;
  const Extent x(mapping.x, layout.mask_width, found.left, found.right);
  const Extent y(mapping.y, layout.mask_height, found.top, found.bottom);
  if (x.begin == x.end || y.begin == y.end) return;

  float *const line = scratch, *const sums = scratch + x.cells;
  std::fill_n(sums, Index{x.cells} * y.cells, 0.0f);
  for (int channel = 0; channel < layout.prototypes.values; ++channel) {
    const float weight = layout.coefficients.at(outputs, found.candidate, channel);
    for (Index row = 0; row < y.cells; ++row) {
      const Index first = (y.first_cell + row) * layout.mask_width + x.first_cell;
      layout.prototypes.accumulate(outputs, first, x.cells, channel, weight, sums + row * x.cells);
    }
  }
  for (int row = y.begin; row < y.end; ++row) {
    const double position = std::clamp(y.origin + row * y.step, 0.0, y.cells - 1.0);
    const auto cell = static_cast<Index>(position);
    const auto share = static_cast<float>(position - static_cast<double>(cell));
    const float *above = sums + cell * x.cells, *below = share > 0 ? above + x.cells : above;
    for (int n = 0; n < x.cells; ++n) line[n] = above[n] + (below[n] - above[n]) * share;
    paint_row(x, line, value, image + row * stride);
  }
}

}  // namespace EI_NAMESPACE
