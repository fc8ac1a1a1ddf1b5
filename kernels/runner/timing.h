#pragma once

#include "runner/session.h"

namespace EI_NAMESPACE::runtime {

// A growing list of times.
class Samples {
 public:
  Samples() = default;
  ~Samples();
  Samples(const Samples&) = delete;
  Samples& operator=(const Samples&) = delete;

  void add(double ms);
  std::size_t size() const { return size_; }
  double operator[](std::size_t index) const { return values_[index]; }
  // Of the values at first, first + step, and so on.
  double median(std::size_t first, std::size_t step) const;

 private:
  double* values_ = nullptr;
  std::size_t size_ = 0, capacity_ = 0;
};

struct Timings {
  Samples runs;
  // Run after run, each layer's time; empty unless asked for.
  Samples layers;
};

// Runs at least `runs` inferences, and for at least `seconds`.
void measure(Session& session, int runs, double seconds, bool by_layer, Timings& timings);

}  // namespace EI_NAMESPACE::runtime
