#include "runner/picture.h"

#include <string.h>
#include <sys/stat.h>

#include "ei/isa/portable/halves.h"
#include "ei/runtime/classes.h"
#include "runner/failure.h"
#include "runner/json.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr int kClassesShown = 5;
constexpr off_t kMaxFileBytes = off_t{1} << 30;

std::size_t batch(const Shapes& shapes) {
  return static_cast<std::size_t>(shapes.inputs()[0].shape[0]);
}

// The number of classes, or 0 if the model is no classifier.
int class_count(const Shapes& shapes) {
  const edgeinfer_tensor& output = shapes.outputs()[0];
  if (output.type != EDGEINFER_FLOAT32 && output.type != EDGEINFER_FLOAT16) return 0;
  const auto row = static_cast<std::int64_t>(output.elements / batch(shapes));
  for (int axis = 0; axis < output.rank; ++axis) {
    if (output.shape[axis] == row && row <= INT32_MAX) return static_cast<int>(row);
  }
  return 0;
}

float score(const void* scores, int index) {
  if (kModel.outputs[0].type == EDGEINFER_FLOAT32) return static_cast<const float*>(scores)[index];
  const Half halves[4] = {static_cast<const Half*>(scores)[index]};
  return widen_halves<VectorOf<float, 4>::Type>(halves)[0];
}

}  // namespace

PictureSize read_picture(Session& session, const char* path) {
  if (!kModel.input_from_bmp) {
    fail(Exit::bad_input,
         "this model has no preprocessing; declare it in edgeinfer.toml and build again");
  }
  FILE* file = open_or_fail(path, "rb");
  struct stat status;
  if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > kMaxFileBytes) {
    fail(Exit::bad_input, "cannot use %s: it is not a regular file of at most 1 GiB", path);
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  void* content = allocate_or_fail(size);
  const std::size_t bytes = fread(content, 1, size, file);
  fclose(file);

  auto* input = static_cast<char*>(session.input(0));
  PictureSize picture;
  std::int64_t shape[4];
  if (const char* problem = kModel.input_from_bmp(kModel, content, bytes, input, &picture.width,
                                                  &picture.height, shape)) {
    fail(Exit::bad_input, "cannot use %s: %s", path, problem);
  }
  free(content);
  session.reshape_input(0, shape);
  const Shapes& shapes = session.context().shapes();
  const std::size_t each = shapes.inputs()[0].bytes / batch(shapes);
  for (std::size_t copy = 1; copy < batch(shapes); ++copy) {
    memcpy(input + copy * each, input, each);
  }
  return picture;
}

void print_top_classes(const Session& session) {
  edgeinfer_class best[kClassesShown];
  const int classes = class_count(session.context().shapes());
  auto* scores =
      static_cast<float*>(allocate_or_fail(sizeof(float) * static_cast<std::size_t>(classes)));
  for (int index = 0; index < classes; ++index) scores[index] = score(session.output(0), index);
  const int count = best_classes(scores, classes, best, kClassesShown);
  free(scores);
  if (count == 0) return;
  print_json_list("top_classes", static_cast<std::size_t>(count), [&](std::size_t rank) {
    const edgeinfer_class& found = best[rank];
    printf("{\"index\": %d", found.index);
    if (found.index < kModel.labels.count) {
      fputs(", \"label\": ", stdout);
      print_json_string(kModel.labels[found.index]);
    }
    print_json_number("score", found.score);
    print_json_number("probability", found.probability);
    putchar('}');
  });
}

}  // namespace EI_NAMESPACE::runtime
