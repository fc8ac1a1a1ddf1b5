#include <string.h>

#include <initializer_list>

#include "ei/runtime/predictor.h"
#include "runner/answers.h"
#include "runner/failure.h"
#include "runner/json.h"
#include "runner/tensor_file.h"

namespace EI_NAMESPACE::runtime {
namespace {

template <class T>
T* allocate_array(Index count) {
  return static_cast<T*>(allocate_or_fail(sizeof(T) * static_cast<std::size_t>(count)));
}

void require(Status status, const char* problem = nullptr) {
  if (!status) return;
  const bool is_check = status == EDGEINFER_ERROR_NAN || status == EDGEINFER_ERROR_OVERWRITTEN;
  const Exit otherwise = status == EDGEINFER_ERROR_MEMORY ? Exit::machine : Exit::bad_input;
  fail(is_check ? Exit::check_failed : otherwise, "%s", problem ? problem : status_message(status));
}

// With all their digits, so that the reader gets the same floats.
void print_floats(std::initializer_list<float> values) {
  const char* before = "[";
  for (const float value : values) {
    printf(__builtin_isfinite(value) ? "%s%.9g" : "%snull", before, value);
    before = ", ";
  }
  putchar(']');
}

// One picture's answers at a time.
class Detections {
 public:
  Detections(Session& session, const Arguments& arguments)
      : options_{arguments.confidence, arguments.iou, nullptr, {}},
        masks_(arguments.masks && kTask.task == EDGEINFER_SEGMENT),
        capacity_(static_cast<int>(min(arguments.max_detections,
                                       max(kTask.layout.candidates, kTask.layout.scores.values)))),
        found_(allocate_array<edgeinfer_detection>(capacity_)),
        points_(allocate_array<edgeinfer_keypoint>(kTask.keypoint_count())) {
    require(Predictor::open(kModel, kTask, session.context(), &predictor_));
  }
  Detections(const Detections&) = delete;
  ~Detections() {
    destroy(predictor_);
    free(found_);
    free(points_);
  }

  void predict(const std::uint8_t* rgb, PictureSize size) {
    edgeinfer_frame frame{};
    frame.pixels = rgb;
    frame.width = size.width;
    frame.height = size.height;
    predict(frame, nullptr);
  }

  void predict(const edgeinfer_frame& frame, const edgeinfer_region* region) {
    edgeinfer_predict_options options = options_;
    options.region = region;
    const Status status = predictor_->predict(&frame, &options, answers());
    require(status, problem_);
  }

  void decode(Outputs outputs, PictureSize size) {
    const Status status =
        predictor_->decode(outputs, size.width, size.height, &options_, answers());
    require(status, problem_);
  }

  std::size_t output_bytes(int output, PictureSize size) {
    return predictor_->output_bytes(output, size.width, size.height);
  }

  void print(PictureSize size) {
    auto* mask = masks_ ? allocate_array<std::uint8_t>(Index{size.width} * size.height) : nullptr;
    print_json_list("detections", static_cast<std::size_t>(count_), [&](std::size_t index) {
      const edgeinfer_detection& found = found_[index];
      printf("{\"class\": %d", found.label);
      if (found.label < kModel.labels.count) {
        fputs(", \"label\": ", stdout);
        print_json_string(kModel.labels[found.label]);
      }
      printf(__builtin_isfinite(found.score) ? ", \"score\": %.9g" : ", \"score\": null",
             found.score);
      if (kTask.task != EDGEINFER_CLASSIFY) {
        fputs(", \"box\": ", stdout);
        print_floats({found.left, found.top, found.right, found.bottom});
      }
      if (kTask.task == EDGEINFER_POSE) print_keypoints(found);
      if (mask) print_mask(found, mask, size);
      putchar('}');
    });
    free(mask);
  }

 private:
  Answers answers() { return {found_, capacity_, &count_, &problem_}; }

  void print_keypoints(const edgeinfer_detection& found) {
    require(predictor_->keypoints(&found, 1, points_));
    print_json_list(
        "keypoints", static_cast<std::size_t>(kTask.keypoint_count()),
        [&](std::size_t n) { print_floats({points_[n].x, points_[n].y, points_[n].score}); });
  }

  // The lengths of the runs outside and inside the mask in turn, row by row. Leaves `mask` clear.
  void print_mask(const edgeinfer_detection& found, std::uint8_t* mask, PictureSize size) {
    require(predictor_->paint(&found, 1, mask, 0));
    std::uint8_t *at = mask, *const end = mask + Index{size.width} * size.height;
    fputs(", \"mask\": [", stdout);
    for (bool inside = false; at < end; inside = !inside) {
      void* change = memchr(at, !inside, static_cast<std::size_t>(end - at));
      std::uint8_t* next = change ? static_cast<std::uint8_t*>(change) : end;
      printf(at == mask && !inside ? "%td" : ",%td", next - at);
      if (inside) memset(at, 0, static_cast<std::size_t>(next - at));
      at = next;
    }
    putchar(']');
  }

  const edgeinfer_predict_options options_;
  const bool masks_;
  const int capacity_;
  edgeinfer_detection* const found_;
  edgeinfer_keypoint* const points_;
  Predictor* predictor_ = nullptr;
  int count_ = 0;
  const char* problem_ = nullptr;
};

// With no padding. 0 for a format that a file cannot hold.
Index frame_bytes(PictureSize size, int format) {
  const Index pixels = Index{size.width} * size.height, pairs = divide_up(size.width, 2);
  switch (format) {
    case EDGEINFER_GREY:
      return pixels;
    case EDGEINFER_RGB:
    case EDGEINFER_BGR:
      return 3 * pixels;
    case EDGEINFER_RGBA:
    case EDGEINFER_BGRA:
    case EDGEINFER_XBGR:
      return 4 * pixels;
    case EDGEINFER_YUYV:
      return 4 * pairs * size.height;
    case EDGEINFER_NV12:
    case EDGEINFER_I420:
      return pixels + 2 * pairs * divide_up(size.height, 2);
  }
  return 0;
}

}  // namespace

void print_frame_answers(Session& session, Arguments arguments) {
  const auto check = [&](const char* problem) {
    if (problem) fail(Exit::bad_input, "cannot use %s: %s", arguments.input, problem);
  };
  struct {
    PictureSize size;
    int format, encoding;
    edgeinfer_region region;
    int max_detections;
  } asked;
  float limits[2];
  std::uint32_t tensors = 0;
  FILE* file = open_or_fail(arguments.input, "rb");
  check(read_tensor_header(file, &tensors));
  check(read_tensor(file, &asked, sizeof asked));
  check(read_tensor(file, limits, sizeof limits));
  check(size_fault(asked.size.width, asked.size.height));
  const Index bytes = frame_bytes(asked.size, asked.format);
  const bool is_valid = tensors == 3 && bytes && asked.max_detections >= 0 &&
                        asked.encoding >= EDGEINFER_BT601 && asked.encoding <= EDGEINFER_JPEG;
  check(is_valid ? nullptr : "it does not hold a frame");
  auto* pixels = allocate_array<std::uint8_t>(bytes);
  check(read_tensor(file, pixels, static_cast<std::size_t>(bytes)));
  fclose(file);

  edgeinfer_frame frame{};
  frame.pixels = pixels;
  frame.width = asked.size.width;
  frame.height = asked.size.height;
  frame.format = static_cast<edgeinfer_pixel_format>(asked.format);
  frame.encoding = static_cast<edgeinfer_yuv_encoding>(asked.encoding);
  arguments.confidence = limits[0];
  arguments.iou = limits[1];
  arguments.max_detections = asked.max_detections;
  arguments.masks = true;
  Detections detections(session, arguments);
  detections.predict(frame, &asked.region);
  detections.print(asked.size);
  free(pixels);
}

void print_detections(Session& session, const Arguments& arguments, PictureSize size) {
  if (kTask.task == EDGEINFER_CLASSIFY) return;
  Detections detections(session, arguments);
  detections.decode(session.outputs(), size);
  detections.print(size);
}

void print_results(Session& session, const Arguments& arguments) {
  const char* path = arguments.predict ? arguments.predict : arguments.decode;
  const auto check = [&](const char* problem) {
    if (problem) fail(Exit::bad_input, "cannot use %s: %s", path, problem);
  };
  FILE* file = open_or_fail(path, "rb");
  std::uint32_t tensors = 0;
  check(read_tensor_header(file, &tensors));
  const auto each = static_cast<std::uint32_t>(1 + (arguments.predict ? 1 : kModel.outputs.count));
  check(tensors % each ? "it does not hold the same tensors for each picture" : nullptr);

  Detections detections(session, arguments);
  print_json_list("results", tensors / each, [&](std::size_t) {
    PictureSize size;
    check(read_tensor(file, &size, sizeof size));
    check(size_fault(size.width, size.height));
    if (arguments.predict) {
      const Index bytes = Index{size.width} * size.height * 3;
      auto* rgb = allocate_array<std::uint8_t>(bytes);
      check(read_tensor(file, rgb, static_cast<std::size_t>(bytes)));
      detections.predict(rgb, size);
      free(rgb);
    } else {
      for (int index = 0; index < kModel.outputs.count; ++index) {
        check(read_tensor(file, session.outputs()[index], detections.output_bytes(index, size)));
      }
      detections.decode(session.outputs(), size);
    }
    printf("{\"width\": %d, \"height\": %d", size.width, size.height);
    detections.print(size);
    putchar('}');
  });
  fclose(file);
}

}  // namespace EI_NAMESPACE::runtime
