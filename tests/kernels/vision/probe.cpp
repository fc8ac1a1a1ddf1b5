// Answers requests from the tests. A request is a name, numbers and a payload's length as text,
// a newline, and the payload. An answer is a line with a fault or "ok COUNT", then COUNT floats.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ei/vision/bmp.h"
#include "ei/vision/boxes.h"
#include "ei/vision/classes.h"
#include "ei/vision/preprocess.h"

using namespace EI_NAMESPACE;

namespace {

template <class Type = int>
Type next() {
  double value = 0;
  if (std::scanf("%lf", &value) != 1) std::abort();
  return static_cast<Type>(value);
}

// Exactly as long as asked, so that AddressSanitizer sees any access past it.
template <class Type>
struct Block {
  explicit Block(std::size_t count) : size(count), data(new Type[count]) {}
  Block(const Block&) = delete;
  ~Block() { delete[] data; }
  std::size_t size;
  Type* data;
};

template <class Type>
struct Payload : Block<Type> {
  Payload() : Block<Type>(next<std::size_t>() / sizeof(Type)) {
    std::getchar();
    if (std::fread(this->data, sizeof(Type), this->size, stdin) != this->size) std::abort();
  }
};

void put(float value) { std::fwrite(&value, sizeof value, 1, stdout); }

void answer(const Box* boxes, int count) {
  std::printf("ok %d\n", 6 * count);
  for (const Box* box = boxes; box < boxes + count; ++box) {
    const float fields[] = {box->left,   box->top,   box->right,
                            box->bottom, box->score, static_cast<float>(box->label)};
    for (float value : fields) put(value);
  }
}

Preprocessing next_preprocessing() {
  Preprocessing p;
  p.width = next();
  p.height = next();
  p.channels_last = next();
  p.fit = static_cast<Fit>(next());
  p.filter = static_cast<Filter>(next());
  p.shorter_side = next();
  p.fill = next();
  p.colour = static_cast<Colour>(next());
  for (float& gain : p.gain) gain = next<float>();
  for (float& offset : p.offset) offset = next<float>();
  return p;
}

void answer(const Preprocessing& p, const Frame& frame, const char* fault) {
  Block<float> input(std::size_t(p.width) * p.height * (p.colour == Colour::grey ? 1 : 3));
  for (std::size_t n = 0; n < input.size; ++n) input.data[n] = NAN;
  if (!fault) fault = preprocess(p, frame, input.data);
  if (fault) return void(std::puts(fault));
  std::printf("ok %zu\n", input.size);
  std::fwrite(input.data, sizeof(float), input.size, stdout);
}

void frame_request() {
  const Preprocessing p = next_preprocessing();
  Frame frame;
  frame.width = next();
  frame.height = next();
  frame.stride = next();
  frame.format = static_cast<PixelFormat>(next());
  frame.encoding = static_cast<YuvEncoding>(next());
  frame.chroma_stride = next();
  const int top_row = next(), chroma[] = {next(), next()};
  const Payload<std::uint8_t> bytes;
  frame.pixels = top_row < 0 ? nullptr : bytes.data + top_row;
  for (int n = 0; n < 2; ++n) frame.chroma[n] = chroma[n] ? bytes.data + chroma[n] : nullptr;
  answer(p, frame, nullptr);
}

void bmp_request() {
  const Preprocessing p = next_preprocessing();
  const Payload<std::uint8_t> file;
  Frame frame;
  const char* fault = read_bmp(file.data, file.size, frame);
  answer(p, frame, fault);
}

void classes_request() {
  Block<ClassScore> best(next());
  const Payload<float> scores;
  const int count = top_classes(scores.data, int(scores.size), best.data, int(best.size));
  std::printf("ok %d\n", 3 * count);
  for (int n = 0; n < count; ++n) {
    put(float(best.data[n].index));
    put(best.data[n].score);
    put(best.data[n].probability);
  }
}

void find_request() {
  Candidates c;
  c.count = next();
  c.classes = next();
  c.fields_first = next();
  c.objectness = next();
  c.corners = next();
  const float min_score = next<float>(), max_overlap = next<float>();
  Block<Box> boxes(next());
  const Payload<float> values;
  c.values = values.data;
  answer(boxes.data, find_boxes(c, min_score, max_overlap, boxes.data, int(boxes.size)));
}

void suppress_request() {
  const float max_overlap = next<float>();
  const Payload<Box> boxes;
  answer(boxes.data, suppress_boxes(boxes.data, int(boxes.size), max_overlap));
}

void map_request() {
  const Preprocessing p = next_preprocessing();
  const int width = next(), height = next();
  const Payload<Box> boxes;
  const Box mapped = box_in_frame(p, width, height, boxes.data[0]);
  answer(&mapped, 1);
}

}  // namespace

int main() {
  for (char name[16]; std::scanf("%15s", name) == 1;) {
    if (!std::strcmp(name, "frame")) frame_request();
    if (!std::strcmp(name, "bmp")) bmp_request();
    if (!std::strcmp(name, "classes")) classes_request();
    if (!std::strcmp(name, "find")) find_request();
    if (!std::strcmp(name, "suppress")) suppress_request();
    if (!std::strcmp(name, "map")) map_request();
    std::fflush(stdout);
  }
}
