// Written against the release's header. Never edit it to follow a change.
// Usage: in_cpp WEIGHTS PICTURE.bmp. Prints the best class's label, then the scores.
#include <cstdio>

#include "net.hpp"

#define CHECK(condition) \
  if (!(condition)) return std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

namespace net = edgeinfer::net;

static unsigned char file[1 << 20];
static float input[net::kInput0Elements], scores[net::kOutput0Elements];
static_assert(net::kInput0Shape.size() == 4 && net::kOutput0Shape[1] == 8);

static std::size_t read_file(const char* path) {
  std::FILE* stream = std::fopen(path, "rb");
  const std::size_t bytes = std::fread(file, 1, sizeof file, stream);
  std::fclose(stream);
  return bytes;
}

int main(int count, char** arguments) {
  CHECK(count == 3);
  net::Weights weights;
  const net::Status missing = weights.load("");
  CHECK(!missing.ok() && missing.code() == EDGEINFER_ERROR_FILE && *missing.message());
  CHECK(weights.load(file, read_file(arguments[1])).ok());
  CHECK(weights.load(arguments[1]).ok() && weights.get());

  net::Context context;
  CHECK(context.create(weights).ok());
  edgeinfer_options options = net::default_options();
  options.threads = 2;
  CHECK(context.create(weights, options).ok() && context.threads() == 2 && context.get());

  edgeinfer_frame frame{};
  CHECK(net::read_bmp(file, read_file(arguments[2]), frame).ok());
  CHECK(context.preprocess(frame, input).ok());
  const void* const inputs[] = {input};
  void* const outputs[] = {scores};
  CHECK(context.run(inputs, outputs).ok());
  CHECK(context.infer(input, scores).ok() && !*context.message());

  const float values[] = {0, 0, 10, 10, 0.9f, 0, 0, 10, 9, 0.8f};
  edgeinfer_candidates candidates{};
  candidates.values = values;
  candidates.count = 2;
  candidates.classes = candidates.corners = 1;
  edgeinfer_box boxes[2];
  CHECK(net::find_boxes(candidates, 0.5f, 1, boxes, 2) == 2);
  CHECK(net::suppress_boxes(boxes, 2, 0.5f) == 1 && net::boxes_to_frame(frame, boxes, 1).ok());

  edgeinfer_class best;
  CHECK(net::top_classes(scores, net::kOutput0Elements, &best, 1) == 1);
  std::puts(net::label(best.index));
  for (const float score : scores) std::printf("%.9g\n", score);
}
