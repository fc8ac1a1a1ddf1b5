// A file that the reader accepts must be safe to preprocess, and fill the whole input.
#include "ei/vision/bmp.h"

#include <stdlib.h>

#include <algorithm>
#include <vector>

#include "ei/vision/preprocess.h"

using namespace EI_NAMESPACE;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Frame frame;
  if (read_bmp(data, size, frame)) return 0;
  // The header's two reserved fields, which the reader ignores, choose the preprocessing.
  const std::uint8_t* choice = data + 6;
  Preprocessing preprocessing;
  preprocessing.fit = static_cast<Fit>(choice[0] % 3);
  preprocessing.filter = static_cast<Filter>(choice[0] / 3 % 5);
  preprocessing.colour = static_cast<Colour>(choice[0] / 15 % 3);
  preprocessing.channels_last = choice[0] / 45 % 2;
  preprocessing.width = 1 + choice[1];
  preprocessing.height = 1 + choice[2] % 32;
  const int least = std::min(preprocessing.width, preprocessing.height);
  preprocessing.shorter_side = choice[3] % 8 ? least + choice[3] / 8 : 0;

  const int channels = preprocessing.colour == Colour::grey ? 1 : 3;
  std::vector<float> input(channels * preprocessing.width * preprocessing.height, -1);
  if (preprocess(preprocessing, frame, input.data())) return 0;
  for (const float level : input) {
    if (!(level >= 0 && level <= 255)) abort();
  }
  return 0;
}
