// A file that the reader accepts must be safe to preprocess, with any fit and filter.
#include "ei/vision/bmp.h"

#include "ei/vision/preprocess.h"

using namespace EI_NAMESPACE;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Frame frame;
  if (read_bmp(data, size, frame)) return 0;
  const int choice = data[size - 1];
  Preprocessing preprocessing;
  preprocessing.width = 9;
  preprocessing.height = 6;
  preprocessing.fit = static_cast<Fit>(choice % 3);
  preprocessing.filter = static_cast<Filter>(choice / 3 % 5);
  preprocessing.colour = static_cast<Colour>(choice / 15 % 3);
  float input[3 * 6 * 9];
  preprocess(preprocessing, frame, input);
  return 0;
}
