#include "ei/runtime/debug_checks.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ei/runtime/checksum.h"

namespace EI_NAMESPACE::runtime {
namespace {

bool has_nan(const CallFrame& frame, Span<Place> places) {
  bool found = false;
  for (const Place& place : places) {
    if (place.type != EDGEINFER_FLOAT32 && place.type != EDGEINFER_FLOAT16) continue;
    const std::uint32_t infinity = place.type == EDGEINFER_FLOAT16 ? 0x7c00 : 0x7f800000;
    frame.for_each_element(place, [&](const std::byte* at) {
      std::uint32_t bits = 0;
      memcpy(&bits, at, place.element_bytes);
      found = found || (bits & (infinity | (infinity - 1))) > infinity;
    });
  }
  return found;
}

struct PageRange {
  std::uintptr_t begin, end;
};

// From the page of the lowest element to that of the highest.
PageRange pages_of(const CallFrame& frame, const Place& place) {
  if (place.dense_bytes(frame.sizes) == 0) return {0, 0};
  auto low = reinterpret_cast<std::uintptr_t>(frame.address(place));
  auto high = low + static_cast<std::uintptr_t>(place.element_bytes - 1);
  for (const Axis& axis : place.axes) {
    const std::int64_t reach = (axis.length.at(frame.sizes) - 1) * axis.stride.at(frame.sizes);
    (reach < 0 ? low : high) += static_cast<std::uintptr_t>(reach);
  }
  return {low / page_bytes(), high / page_bytes() + 1};
}

// The size of the union of the page ranges of the layer's tensors in the given spaces.
std::size_t count_pages(const CallFrame& frame, const Layer& layer, Space space, Space other) {
  const Span<Place> lists[] = {layer.reads, layer.writes, layer.temporaries};
  std::size_t count = 0;
  for (std::uintptr_t counted_to = 0;;) {
    PageRange next{UINTPTR_MAX, 0};
    for (const Span<Place>& places : lists) {
      for (const Place& place : places) {
        if (place.space != space && place.space != other) continue;
        const PageRange range = pages_of(frame, place);
        if (range.end > counted_to && range.begin < next.begin) next = range;
      }
    }
    if (next.end == 0) return count;
    count += next.end - (next.begin > counted_to ? next.begin : counted_to);
    counted_to = next.end;
  }
}

}  // namespace

bool DebugChecks::start(const Model& model) {
  const std::size_t for_buffers = sizeof(Ownership) * static_cast<std::size_t>(model.buffers.count);
  const std::size_t for_pages = sizeof(*pages_) * static_cast<std::size_t>(model.layers.count);
  if (!memory_.allocate(for_buffers + for_pages)) return false;
  model_ = &model;
  buffers_ = reinterpret_cast<Ownership*>(memory_.data());
  pages_ = reinterpret_cast<edgeinfer_pages*>(memory_.data() + for_buffers);
  return true;
}

void DebugChecks::reset() {
  for (int buffer = 0; buffer < model_->buffers.count; ++buffer) buffers_[buffer] = {-1, -1, 0};
  status_ = EDGEINFER_OK;
  message_[0] = '\0';
}

bool DebugChecks::before(const CallFrame& frame, int layer) {
  if (status_) return false;
  const Layer& next = model_->layers[layer];
  for (const Place& place : next.reads) {
    if (place.space == Space::arena && place.dense_bytes(frame.sizes) > 0 &&
        !check_ownership(frame, layer, place.index)) {
      return false;
    }
  }
  // Several layers fill a Concat's result, and each must find the earlier parts as they were.
  for (const Place& place : next.writes) {
    if (place.space == Space::arena && buffers_[place.index].written_by >= 0 &&
        !check_ownership(frame, layer, place.index)) {
      return false;
    }
  }
  return true;
}

void DebugChecks::after(const CallFrame& frame, int layer) {
  const Layer& done = model_->layers[layer];
  const Span<Place> written[] = {done.temporaries, done.writes};
  for (const Span<Place>& places : written) {
    for (const Place& place : places) {
      if (place.space == Space::arena) take_ownership(frame, layer, place.index);
    }
  }
  pages_[layer] = {count_pages(frame, done, Space::arena, Space::arena),
                   count_pages(frame, done, Space::weights, Space::weights),
                   count_pages(frame, done, Space::input, Space::output)};

  if (!has_nan(frame, done.writes)) return;
  const char* origin = "from inputs that hold none";
  for (const Place& place : done.reads) {
    const Place one[] = {place};
    if (place.space == Space::input && has_nan(frame, one)) origin = "from the model's input";
    if (place.space == Space::weights && has_nan(frame, one)) origin = "from a constant";
  }
  fail(EDGEINFER_ERROR_NAN, "layer %d (%.200s) is the first to give NaN, %s", layer, done.name,
       origin);
}

bool DebugChecks::check_ownership(const CallFrame& frame, int layer, int buffer) {
  const Ownership& state = buffers_[buffer];
  const char* reader = model_->layers[layer].name;
  const char* tensor = model_->buffers[buffer].name;
  if (state.written_by < 0) {
    fail(EDGEINFER_ERROR_OVERWRITTEN, "layer %d (%.200s) needs %.200s, which no layer has written",
         layer, reader, tensor);
  } else if (state.evicted_by >= 0) {
    fail(EDGEINFER_ERROR_OVERWRITTEN,
         "layer %d (%.200s) needs %.200s, whose arena space went to layer %d (%.200s)", layer,
         reader, tensor, state.evicted_by, model_->layers[state.evicted_by].name);
  } else if (state.digest != digest(frame, buffer)) {
    fail(EDGEINFER_ERROR_OVERWRITTEN,
         "layer %d (%.200s) needs %.200s, which has changed since layer %d wrote it; is other "
         "code using the arena?",
         layer, reader, tensor, state.written_by);
  }
  return status_ == EDGEINFER_OK;
}

void DebugChecks::take_ownership(const CallFrame& frame, int layer, int buffer) {
  const ArenaBuffer& mine = model_->buffers[buffer];
  for (int other = 0; other < model_->buffers.count && mine.bytes > 0; ++other) {
    const ArenaBuffer& theirs = model_->buffers[other];
    const bool overlaps =
        mine.offset < theirs.offset + theirs.bytes && theirs.offset < mine.offset + mine.bytes;
    if (overlaps && theirs.bytes > 0 && buffers_[other].evicted_by < 0) {
      buffers_[other].evicted_by = layer;
    }
  }
  buffers_[buffer] = {layer, -1, digest(frame, buffer)};
}

std::uint64_t DebugChecks::digest(const CallFrame& frame, int buffer) const {
  const ArenaBuffer& place = model_->buffers[buffer];
  return checksum(frame.arena_start + place.offset, place.bytes);
}

void DebugChecks::fail(Status status, const char* format, ...) {
  status_ = status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message_, sizeof message_, format, arguments);
  va_end(arguments);
}

}  // namespace EI_NAMESPACE::runtime
