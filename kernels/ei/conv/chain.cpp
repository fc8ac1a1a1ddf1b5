#include "ei/conv/chain.h"

namespace EI_NAMESPACE {
namespace {

// Threads whose bands meet write the rows between them twice, alike.
void trace(AnyOutput ring, std::byte* data, int image, Range rows, void* traced) {
  ring.data = data;
  const Index pixel_bytes = ring.channels * ring.element_bytes;
  auto* to = static_cast<std::byte*>(traced) +
             (Index{image} * ring.height + rows.begin) * ring.width * pixel_bytes;
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    for (int x = 0; x < ring.width; ++x, to += pixel_bytes) {
      std::memcpy(to, ring.row(image, y) + x * ring.pixel_pitch, pixel_bytes);
    }
  }
}

void compute_band(const Chain& chain, int image, Range band, std::byte* scratch) {
  const ChainLink* links = chain.links;
  const int last = chain.count - 1;
  Index done[kMostLinks] = {};
  std::byte* outputs[kMostLinks];
  for (int i = 0; i < last; ++i) outputs[i] = scratch + chain.ring_offset(i);
  outputs[last] = links[last].output.data;
  // Steps end at multiples of step_rows, which keeps a link's groups of rows whole.
  for (Index top = band.begin - band.begin % chain.step_rows; top < band.end;
       top += chain.step_rows) {
    Range rows[kMostLinks];
    rows[last] = {max(top, band.begin), min(top + chain.step_rows, band.end)};
    for (int i = last; i > 0; --i) {
      const WindowAxis& window = links[i].window;
      rows[i - 1] = {0, 0};
      if (rows[i].size() <= 0) continue;
      rows[i - 1] = {
          max(window.first(rows[i].begin), done[i - 1]),
          min(window.first(rows[i].end - 1) + window.span(), links[i - 1].output.height)};
    }
    for (int i = 0; i <= last; ++i) {
      if (rows[i].size() <= 0) continue;
      links[i](i > 0 ? outputs[i - 1] : nullptr, outputs[i], image, rows[i], scratch);
      if (i < last && chain.traces[i]) {
        trace(links[i].output, outputs[i], image, rows[i], chain.traces[i]);
      }
      done[i] = rows[i].end;
    }
  }
}

}  // namespace

void run(const Workers& workers, const Chain& op) {
  const AnyOutput& output = op.links[op.count - 1].output;
  Index bands = 1;
  while (bands < output.height && bands * output.batch % workers.threads != 0) ++bands;
  workers.for_each(output.batch * bands, [&](Index item, std::byte* scratch) {
    compute_band(op, static_cast<int>(item / bands), share(output.height, bands, item % bands),
                 scratch);
  });
}

}  // namespace EI_NAMESPACE
