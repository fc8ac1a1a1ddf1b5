// Lets benchmarks/preprocess.py call the preprocessing kernel through ctypes.
#include "ei/vision/preprocess.h"

using namespace EI_NAMESPACE;

extern "C" const char* preprocess_frame(const std::uint8_t* pixels, int width, int height,
                                        int format, int side, int fit, int filter, float* input) {
  Frame frame;
  frame.pixels = pixels;
  frame.width = width;
  frame.height = height;
  frame.format = static_cast<PixelFormat>(format);
  frame.encoding = YuvEncoding::jpeg;
  Preprocessing preprocessing;
  preprocessing.width = preprocessing.height = side;
  preprocessing.fit = static_cast<Fit>(fit);
  preprocessing.filter = static_cast<Filter>(filter);
  return preprocess(preprocessing, frame, input);
}
