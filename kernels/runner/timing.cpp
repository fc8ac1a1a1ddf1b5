#include "runner/timing.h"

#include "runner/failure.h"

namespace EI_NAMESPACE::runtime {
namespace {

// Enough for a median; a long soak must not fill the board's memory with more.
constexpr std::size_t kMaxRunsByLayer = 1000;

int compare(const void* a, const void* b) {
  const double left = *static_cast<const double*>(a), right = *static_cast<const double*>(b);
  return (left > right) - (left < right);
}

// A layer that is skipped takes no time at all, so that tuning finds no gain in its noise.
void note_end(void* state, const CallFrame&, int layer, bool has_run) {
  auto* ends = static_cast<double*>(state);
  ends[layer] = has_run || layer == 0 ? now_ms() : ends[layer - 1];
}

}  // namespace

Samples::~Samples() { free(values_); }

void Samples::add(double ms) {
  if (size_ == capacity_) {
    capacity_ = 2 * capacity_ + 256;
    values_ = static_cast<double*>(realloc(values_, capacity_ * sizeof(double)));
    if (!values_) fail(Exit::machine, "out of memory for the samples; ask for a shorter run");
  }
  values_[size_++] = ms;
}

double Samples::median(std::size_t first, std::size_t step) const {
  Samples chosen;
  for (std::size_t at = first; at < size_; at += step) chosen.add(values_[at]);
  qsort(chosen.values_, chosen.size_, sizeof(double), compare);
  return (chosen[(chosen.size_ - 1) / 2] + chosen[chosen.size_ / 2]) / 2;
}

void measure(Session& session, int runs, double seconds, bool by_layer, Timings& timings) {
  const auto layers = static_cast<std::size_t>(by_layer ? kModel.layers.count : 0);
  auto* ends = static_cast<double*>(allocate_or_fail(layers * sizeof(double)));
  const LayerHook hook = by_layer ? LayerHook{note_end, ends} : LayerHook{};
  const double deadline = now_ms() + seconds * 1e3;
  while (timings.runs.size() < static_cast<std::size_t>(runs) || now_ms() < deadline) {
    const double start = now_ms();
    session.run(hook);
    timings.runs.add(now_ms() - start);
    if (timings.runs.size() > kMaxRunsByLayer) continue;
    for (std::size_t layer = 0; layer < layers; ++layer) {
      timings.layers.add(ends[layer] - (layer ? ends[layer - 1] : start));
    }
  }
  free(ends);
}

}  // namespace EI_NAMESPACE::runtime
