// Predicts with tests/support/detectors.py's colour finder, whose input is 32x32.
#include "common.h"

enum { kWidth = 101, kHeight = 70, kStride = 320 };
static uint8_t pixels[kHeight * kStride];
static uint8_t mask[kHeight][kWidth];

int main(void) {
  net_weights* weights;
  OK(net_weights_load("weights.bin", &weights));
  net_context* context = make_context(weights, 2);
  net_predictor* predictor;
  OK(net_predictor_create(context, &predictor));
  CHECK(net_task() == EDGEINFER_SEGMENT && NET_TASK == EDGEINFER_SEGMENT);

  // Blue, in one cell of a region that is twice the input's size.
  for (int y = 19; y < 35; ++y) {
    for (int x = 63; x < 79; ++x) pixels[y * kStride + x * 3] = 255;
  }
  edgeinfer_frame frame = {0};
  frame.pixels = pixels;
  frame.width = kWidth;
  frame.height = kHeight;
  frame.stride = kStride;
  frame.format = EDGEINFER_BGR;
  edgeinfer_region region = {31, 3, 95, 67};
  edgeinfer_predict_options options = net_default_predict_options();
  options.region = &region;
  edgeinfer_detection found[16];
  int count = -1;
  const char* problem = "";
  CHECK(net_paint_mask(predictor, &(edgeinfer_detection){0}, 1, mask[0], 0) != EDGEINFER_OK);
  OK(net_predict(predictor, &frame, &options, found, 16, &count, &problem));
  CHECK(count == 1 && !problem && found->score > 0.999f);
  CHECK(strcmp(net_label(found->label), "blue") == 0);
  CHECK(found->left == 63 && found->top == 19 && found->right == 79 && found->bottom == 35);

  // A caller's own box cannot make a mask leave the frame.
  edgeinfer_detection huge = found[0];
  huge.left = huge.top = -1e30f;
  huge.right = huge.bottom = 1e30f;
  OK(net_paint_mask(predictor, &huge, 7, mask[0], 0));
  int area = 0;
  for (int n = 0; n < kWidth * kHeight; ++n) area += mask[n / kWidth][n % kWidth] == 7;
  CHECK(area == 256 && mask[19][63] == 7 && mask[34][78] == 7);
  huge.candidate = 16;
  CHECK(net_paint_mask(predictor, &huge, 1, mask[0], 0) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_paint_mask(predictor, found, 1, mask[0], kWidth - 1) == EDGEINFER_ERROR_ARGUMENT);
  edgeinfer_keypoint point;
  CHECK(net_keypoints(predictor, found, 1, &point) == EDGEINFER_ERROR_ARGUMENT);

  // The same odd corner in NV12, where a colour's sample is shared by four pixels.
  memset(pixels, 16, 102 * kHeight);
  memset(pixels + 102 * kHeight, 128, 102 * kHeight / 2);
  for (int y = 18; y < 36; ++y) {
    for (int x = 62; x < 80; ++x) {
      pixels[y * 102 + x] = 81;
      pixels[(kHeight + y / 2) * 102 + x] = x % 2 ? 240 : 90;
    }
  }
  frame.format = EDGEINFER_NV12;
  frame.stride = 102;
  OK(net_predict(predictor, &frame, &options, found, 16, &count, NULL));
  CHECK(count == 1 && found->label == 0 && found->score > 0.99f && found->left == 63);

  region = (edgeinfer_region){-500, -500, 500, 500};
  OK(net_predict(predictor, &frame, &options, NULL, 0, &count, NULL));
  region.left = kWidth;
  CHECK(net_predict(predictor, &frame, &options, found, 16, &count, &problem) ==
        EDGEINFER_ERROR_PICTURE);
  CHECK(count == 0 && strstr(problem, "region"));
  options.confidence = 25;
  CHECK(net_predict(predictor, &frame, &options, found, 16, &count, &problem) ==
        EDGEINFER_ERROR_ARGUMENT);
  CHECK(strstr(problem, "confidence"));
  frame.stride = 5;
  CHECK(net_predict(predictor, &frame, NULL, found, 16, &count, &problem) ==
        EDGEINFER_ERROR_PICTURE);
  CHECK(strstr(problem, "stride"));
  CHECK(net_predict(NULL, &frame, NULL, found, 16, &count, NULL) == EDGEINFER_ERROR_ARGUMENT);
  const void* const missing[2] = {NULL, NULL};
  CHECK(net_decode(predictor, missing, 9, 9, NULL, found, 16, &count, NULL) ==
        EDGEINFER_ERROR_ARGUMENT);

  net_predictor_free(predictor);
  net_context_free(context);
  net_weights_free(weights);
  return 0;
}
