#include "ei/runtime/pictures.h"

#include <string.h>

#include "ei/runtime/thread_pool.h"
#include "ei/vision/bmp.h"
#include "ei/vision/boxes.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr bool same(PixelFormat ours, int theirs) { return static_cast<int>(ours) == theirs; }
constexpr bool same(YuvEncoding ours, int theirs) { return static_cast<int>(ours) == theirs; }

static_assert(same(PixelFormat::rgb, EDGEINFER_RGB) && same(PixelFormat::bgr, EDGEINFER_BGR) &&
              same(PixelFormat::rgba, EDGEINFER_RGBA) && same(PixelFormat::bgra, EDGEINFER_BGRA) &&
              same(PixelFormat::grey, EDGEINFER_GREY) && same(PixelFormat::nv12, EDGEINFER_NV12) &&
              same(PixelFormat::i420, EDGEINFER_I420) && same(PixelFormat::yuyv, EDGEINFER_YUYV) &&
              same(PixelFormat::palette, EDGEINFER_PALETTE) &&
              same(PixelFormat::xbgr, EDGEINFER_XBGR));
static_assert(same(YuvEncoding::bt601, EDGEINFER_BT601) &&
              same(YuvEncoding::bt709, EDGEINFER_BT709) && same(YuvEncoding::jpeg, EDGEINFER_JPEG));
static_assert(sizeof(Box) == sizeof(edgeinfer_box) &&
              offsetof(Box, score) == offsetof(edgeinfer_box, score) &&
              offsetof(Box, label) == offsetof(edgeinfer_box, label));

// The two frames have the same members. Enumerations go as bytes, since C may store any number.
template <class To, class From>
To convert(const From& from) {
  To to{};
  to.pixels = from.pixels;
  to.width = from.width;
  to.height = from.height;
  to.stride = from.stride;
  static_assert(sizeof to.format == sizeof from.format);
  memcpy(&to.format, &from.format, sizeof to.format);
  memcpy(&to.encoding, &from.encoding, sizeof to.encoding);
  to.chroma[0] = from.chroma[0];
  to.chroma[1] = from.chroma[1];
  to.chroma_stride = from.chroma_stride;
  to.palette = from.palette;
  to.palette_size = from.palette_size;
  return to;
}

Status report(Status status, const char* fault, const char** problem) {
  if (problem) *problem = fault;
  return fault ? status : EDGEINFER_OK;
}

Status bad_argument(const char** problem) {
  return report(EDGEINFER_ERROR_ARGUMENT, status_message(EDGEINFER_ERROR_ARGUMENT), problem);
}

}  // namespace

Frame frame_of(const edgeinfer_frame& frame) { return convert<Frame>(frame); }

Status frame_from_bmp(const void* file, std::size_t bytes, edgeinfer_frame* frame,
                      const char** problem) {
  if (!file || !frame) return bad_argument(problem);
  Frame found;
  const char* fault = read_bmp(static_cast<const std::uint8_t*>(file), bytes, found);
  *frame = fault ? edgeinfer_frame{} : convert<edgeinfer_frame>(found);
  return report(EDGEINFER_ERROR_PICTURE, fault, problem);
}

Status picture_shape(const Model& model, int frame_width, int frame_height, std::int64_t* shape) {
  if (!shape) return EDGEINFER_ERROR_ARGUMENT;
  if (size_fault(frame_width, frame_height)) return EDGEINFER_ERROR_PICTURE;
  const FixedFloatMode float_mode;
  const Preprocessing sized = for_frame(*model.preprocessing, frame_width, frame_height);
  memcpy(shape, model.inputs[0].shape, 4 * sizeof *shape);
  if (model.least_shapes.count) shape[0] = model.least_shapes[0][0] ? model.least_shapes[0][0] : 1;
  shape[sized.channels_last ? 1 : 2] = sized.height;
  shape[sized.channels_last ? 2 : 3] = sized.width;
  return EDGEINFER_OK;
}

Status input_from_frame(const Model& model, const edgeinfer_frame* frame, void* input,
                        const char** problem) {
  if (!frame || !input) return bad_argument(problem);
  const FixedFloatMode float_mode;
  const char* fault = preprocess(*model.preprocessing, frame_of(*frame), input);
  return report(EDGEINFER_ERROR_PICTURE, fault, problem);
}

const char* input_from_bmp(const Model& model, const void* file, std::size_t bytes, void* input,
                           int* width, int* height, std::int64_t* shape) {
  Frame frame;
  const char* fault = read_bmp(static_cast<const std::uint8_t*>(file), bytes, frame);
  const FixedFloatMode float_mode;
  *width = frame.width;
  *height = frame.height;
  if (!fault) picture_shape(model, frame.width, frame.height, shape);
  return fault ? fault : preprocess(*model.preprocessing, frame, input);
}

int boxes_from_candidates(const edgeinfer_candidates* candidates, float min_score,
                          float max_overlap, edgeinfer_box* boxes, int capacity) {
  if (!candidates || !candidates->values || candidates->count <= 0 || candidates->classes < 0 ||
      !boxes || capacity <= 0) {
    return 0;
  }
  Candidates ours;
  ours.values = candidates->values;
  ours.count = candidates->count;
  ours.classes = candidates->classes;
  ours.fields_first = candidates->fields_first;
  ours.objectness = candidates->objectness;
  ours.corners = candidates->corners;
  return find_boxes(ours, min_score, max_overlap, reinterpret_cast<Box*>(boxes), capacity);
}

int suppress(edgeinfer_box* boxes, int count, float max_overlap) {
  return boxes && count > 0 ? suppress_boxes(reinterpret_cast<Box*>(boxes), count, max_overlap) : 0;
}

Status boxes_to_frame(const Model& model, const edgeinfer_frame* frame, edgeinfer_box* boxes,
                      int count) {
  if (!frame || count < 0 || (!boxes && count > 0)) return EDGEINFER_ERROR_ARGUMENT;
  if (size_fault(frame->width, frame->height)) return EDGEINFER_ERROR_PICTURE;
  for (int index = 0; index < count; ++index) {
    Box box;
    memcpy(&box, &boxes[index], sizeof box);
    box = box_in_frame(*model.preprocessing, frame->width, frame->height, box);
    memcpy(&boxes[index], &box, sizeof box);
  }
  return EDGEINFER_OK;
}

}  // namespace EI_NAMESPACE::runtime
