// The first pass filters *along* a line, a row as a rule, with one line in each vector lane. It
// leaves 8-bit pixels in a ring of lines. The second pass filters *across* those lines, with
// neighbouring pixels in the lanes. Both work on a strip of the result, so that the ring is small.
#include "ei/vision/resize.h"

#include "ei/vision/store.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kMaxStrip = 128;
constexpr int kChunk = 64;  // Source pixels that are decoded at a time.
constexpr int kRingWords = 4096;
constexpr std::int32_t kHalf = 1 << (kWeightBits - 1);

static_assert(kRingWords >= kMaxTaps + kLevelLanes);

using Floats = float __attribute__((vector_size(sizeof(Levels))));

constexpr int least(int a, int b) { return a < b ? a : b; }

template <int kChannels>
class Resizer {
 public:
  Resizer(const PixelReader& reader, Filter filter, const ResizeAxis& along,
          const ResizeAxis& across, bool lines_are_rows, const ResizeTarget& target)
      : reader_(reader),
        along_(along),
        across_(across),
        lines_are_rows_(lines_are_rows),
        target_(target),
        along_filter_(filter, along.source_size, along.resized_size),
        across_filter_(filter, across.source_size, across.resized_size),
        line_filter_(across_filter_),
        ring_lines_(across_filter_.most_taps() + kLevelLanes) {}

  bool run() {
    if (along_filter_.most_taps() > kMaxTaps || across_filter_.most_taps() > kMaxTaps) return false;
    int widest =
        least(kMaxStrip, least(kMaxTaps / along_filter_.most_taps(), kRingWords / ring_lines_));
    if (widest > kLevelLanes) widest -= widest % kLevelLanes;
    for (int begin = along_.begin; begin < along_.end; begin += widest) {
      width_ = least(widest, along_.end - begin);
      resize_strip(begin);
    }
    return true;
  }

 private:
  void resize_strip(int begin) {
    for (int n = 0; n < width_; ++n) {
      taps_[n] = along_filter_.taps(begin + n);
      along_filter_.weights(begin + n, taps_[n], along_weights_ + n * along_filter_.most_taps());
    }
    const bool skips = across_filter_.skips_pixels();
    const auto first_line = [&](int index, Taps taps) {
      return skips ? index * across_filter_.most_taps() : taps.first;
    };
    int next_line = first_line(across_.begin, across_filter_.taps(across_.begin));
    for (int index = across_.begin; index < across_.end; ++index) {
      const Taps taps = across_filter_.taps(index);
      const int first = first_line(index, taps);
      for (; next_line < first + taps.count; next_line += kLevelLanes) filter_along(next_line);
      across_filter_.weights(index, taps, across_weights_);
      filter_across({first, taps.count}, (index - across_.begin) * across_.stride +
                                             (begin - along_.begin) * along_.stride);
    }
  }

  // Lines are numbered as in the frame, except that those which a filter skips are not counted.
  int line_in_frame(int line) {
    if (across_filter_.skips_pixels()) {
      const int count = line_filter_.most_taps();
      line = line_filter_.taps(least(line / count, across_.end - 1)).first + line % count;
    }
    return least(line, across_.source_size - 1);
  }

  void filter_along(int first_line) {
    int lines[kLevelLanes];
    std::int32_t* slots[kLevelLanes];
    for (int lane = 0; lane < kLevelLanes; ++lane) {
      lines[lane] = line_in_frame(first_line + lane);
      slots[lane] = ring_ + (first_line + lane) % ring_lines_ * width_;
    }
    const int weight_pitch = along_filter_.most_taps(), width = width_;
    const int last = taps_[width - 1].end();
    for (int unfinished = 0, end = 0; unfinished < width;) {
      const int begin = taps_[unfinished].first > end ? taps_[unfinished].first : end;
      end = least(begin + kChunk, last);
      if (lines_are_rows_) {
        reader_.read_along_rows(lines, begin, end - begin, chunk_);
      } else {
        reader_.read_down_columns(lines, begin, end - begin, chunk_);
      }
      for (int n = unfinished; n < width && taps_[n].first < end; ++n) {
        const Taps taps = taps_[n];
        const bool resumed = taps.first < begin;
        const int from = resumed ? begin : taps.first;
        const std::int32_t* weight = along_weights_ + n * weight_pitch + (from - taps.first);
        const Pixels* const stop = chunk_ + (least(taps.end(), end) - begin);
        Levels sum[kChannels];
        EI_UNROLL
        for (int c = 0; c < kChannels; ++c) sum[c] = resumed ? partial_[n][c] : Levels{} + kHalf;
        for (const Pixels* pixel = chunk_ + (from - begin); pixel < stop; ++pixel, ++weight) {
          EI_UNROLL
          for (int c = 0; c < kChannels; ++c) sum[c] += pixel->channel[c] * *weight;
        }
        if (taps.end() > end) {
          EI_UNROLL
          for (int c = 0; c < kChannels; ++c) partial_[n][c] = sum[c];
          continue;
        }
        Levels packed{};
        EI_UNROLL
        for (int c = 0; c < kChannels; ++c) packed |= clamp_to_byte(sum[c] >> kWeightBits) << 8 * c;
        EI_UNROLL
        for (int lane = 0; lane < kLevelLanes; ++lane) slots[lane][n] = packed[lane];
        unfinished = n + 1;
      }
    }
  }

  void filter_across(Taps lines, Index offset) {
    const std::int32_t* const first = ring_ + lines.first % ring_lines_ * width_;
    const std::int32_t* const ring_end = ring_ + ring_lines_ * width_;
    for (int n = 0; n < width_; n += kLevelLanes) {
      Levels sum[kChannels];
      EI_UNROLL
      for (int c = 0; c < kChannels; ++c) sum[c] = Levels{} + kHalf;
      const std::int32_t* line = first;
      for (int tap = 0; tap < lines.count; ++tap) {
        Levels packed;
        std::memcpy(&packed, line + n, sizeof packed);
        EI_UNROLL
        for (int c = 0; c < kChannels; ++c)
          sum[c] += ((packed >> 8 * c) & 255) * across_weights_[tap];
        line += width_;
        if (line == ring_end) line = ring_;
      }
      const int count = least(kLevelLanes, width_ - n);
      EI_UNROLL
      for (int c = 0; c < 3; ++c) {
        if (c < target_.channels) write(c, sum[c % kChannels], offset + n * along_.stride, count);
      }
    }
  }

  EI_INLINE void write(int channel, Levels sum, Index offset, int count) const {
    const Floats levels = __builtin_convertvector(clamp_to_byte(sum >> kWeightBits), Floats);
    const Floats values = levels * target_.gain[channel] + target_.offset[channel];
    store_values(target_.element, target_.origin[channel], offset, along_.stride, values, count);
  }

  const PixelReader& reader_;
  const ResizeAxis along_, across_;
  const bool lines_are_rows_;
  const ResizeTarget target_;
  // The first pass runs ahead of the second, so it has its own copy of the filter across.
  AxisFilter along_filter_, across_filter_, line_filter_;
  const int ring_lines_;
  int width_ = 0;  // Of the strip.
  Taps taps_[kMaxStrip];
  std::int32_t along_weights_[kMaxTaps], across_weights_[kMaxTaps];
  Pixels chunk_[kChunk];
  Levels partial_[kMaxStrip][kChannels];  // Sums whose taps go on in the next chunk.
  // A byte to a channel. A line's last vector may read on into the next line, or the spare words.
  std::int32_t ring_[kRingWords + kLevelLanes] = {};
};

template <int kChannels>
EI_NOINLINE bool resize_channels(const PixelReader& reader, Filter filter, const ResizeAxis& x,
                                 const ResizeAxis& y, const ResizeTarget& target) {
  // The passes round and clip, so their order shows. This is how Pillow 13 chooses it.
  const int rows_lost = y.source_size - y.resized_size;
  const bool rows_first = rows_lost <= 0 || rows_lost <= 2 * (x.source_size - x.resized_size);
  Resizer<kChannels> resizer(reader, filter, rows_first ? x : y, rows_first ? y : x, rows_first,
                             target);
  return resizer.run();
}

}  // namespace

bool resize(const PixelReader& reader, Filter filter, const ResizeAxis& x, const ResizeAxis& y,
            const ResizeTarget& target) {
  return reader.channels() == 1 ? resize_channels<1>(reader, filter, x, y, target)
                                : resize_channels<3>(reader, filter, x, y, target);
}

}  // namespace EI_NAMESPACE
