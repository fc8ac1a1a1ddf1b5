#include "ei/conv/chain.h"

namespace EI_NAMESPACE {
namespace {

void compute_band(const Chain& chain, int image, Range band, std::byte* scratch) {
  const Stage* stages = chain.stages;
  const int last = chain.count - 1;
  Index done[kMostStages] = {};
  // Steps end at multiples of step_rows, which keeps a stage's groups of rows whole.
  for (Index top = band.begin - band.begin % chain.step_rows; top < band.end;
       top += chain.step_rows) {
    Range rows[kMostStages];
    rows[last] = {max(top, band.begin), min(top + chain.step_rows, band.end)};
    for (int i = last; i > 0; --i) {
      const WindowAxis& slide = stages[i].slide;
      rows[i - 1] = {0, 0};
      if (rows[i].size() <= 0) continue;
      rows[i - 1] = {max(slide.first(rows[i].begin), done[i - 1]),
                     min(slide.first(rows[i].end - 1) + slide.span(), stages[i - 1].output.height)};
    }
    const float* input = nullptr;
    for (int i = 0; i <= last; ++i) {
      float* output =
          i == last ? stages[i].output.data : reinterpret_cast<float*>(scratch + stages[i].ring);
      if (rows[i].size() > 0) {
        stages[i](input, output, image, rows[i], scratch);
        done[i] = rows[i].end;
      }
      input = output;
    }
  }
}

}  // namespace

void run(const Workers& workers, const Chain& op) {
  const OutputImage& output = op.stages[op.count - 1].output;
  Index bands = 1;
  while (bands < output.height && bands * output.batch % workers.threads != 0) ++bands;
  workers.for_each(output.batch * bands, [&](Index item, std::byte* scratch) {
    compute_band(op, static_cast<int>(item / bands), share(output.height, bands, item % bands),
                 scratch);
  });
}

}  // namespace EI_NAMESPACE
