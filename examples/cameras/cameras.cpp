// Several camera threads share one detector, whose weights are replaced while they run.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "detector.hpp"
#include "simulated_camera.h"

namespace detector = edgeinfer::detector;

namespace {

void check(const char* subject, detector::Status status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s: %s\n", subject, status.message());
  std::quick_exit(1);
}

// One thread that detects in one camera's frames, with a context of its own.
class Watcher {
 public:
  Watcher(const char* name, SimulatedCamera camera, const detector::Weights& weights)
      : name_(name), camera_(std::move(camera)) {
    edgeinfer_options options = detector::default_options();
    options.threads = 1;  // The cameras already keep the cores busy.
    check(name, context_.create(weights, options));
    thread_ = std::thread([this] {
      while (!stopping_) detect();
    });
  }

  ~Watcher() {
    stopping_ = true;
    thread_.join();
  }

  // Waits for a frame that starts after this call.
  void print_next_boxes() {
    for (const int wanted = frames_ + 2; frames_ < wanted;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    const std::lock_guard lock(mutex_);
    for (const edgeinfer_box& box : latest_) {
      std::printf("%s: class %d, score %.2f, box %.0f %.0f %.0f %.0f\n", name_, box.label,
                  box.score, box.left, box.top, box.right, box.bottom);
    }
  }

 private:
  static constexpr int kMostBoxes = 100;

  void detect() {
    const edgeinfer_frame frame = camera_.capture();
    check(name_, context_.preprocess(frame, input_.data()));
    check(name_, context_.infer(input_.data(), output_.data()));

    edgeinfer_candidates candidates{};
    candidates.values = output_.data();
    candidates.count = static_cast<int>(detector::kOutput0Shape[2]);
    candidates.classes = static_cast<int>(detector::kOutput0Shape[1]) - 4;
    candidates.fields_first = 1;
    edgeinfer_box boxes[kMostBoxes];
    const int count = detector::find_boxes(candidates, 0.5f, 0.3f, boxes, kMostBoxes);
    check(name_, detector::boxes_to_frame(frame, boxes, count));

    const std::lock_guard lock(mutex_);
    latest_.assign(boxes, boxes + count);
    ++frames_;
  }

  const char* name_;
  SimulatedCamera camera_;
  detector::Context context_;
  std::vector<float> input_ = std::vector<float>(detector::kInput0Elements);
  std::vector<float> output_ = std::vector<float>(detector::kOutput0Elements);
  std::mutex mutex_;
  std::vector<edgeinfer_box> latest_;
  std::atomic<int> frames_{0};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: cameras WEIGHTS RETRAINED_WEIGHTS\n", stderr);
    return 1;
  }
  detector::Weights weights;
  check(argv[1], weights.load(argv[1]));

  std::list<Watcher> watchers;
  watchers.emplace_back("door", SimulatedCamera(EDGEINFER_RGB, 40), weights);
  watchers.emplace_back("yard", SimulatedCamera(EDGEINFER_BGRA, 160), weights);
  watchers.emplace_back("gate", SimulatedCamera(EDGEINFER_NV12, 280), weights);
  for (Watcher& watcher : watchers) watcher.print_next_boxes();

  const detector::Status update = weights.load(argv[2]);
  if (update.ok()) {
    std::puts("the new weights are in service");
  } else {
    std::printf("the old weights stay in service: %s\n", update.message());
  }
  for (Watcher& watcher : watchers) watcher.print_next_boxes();
}
