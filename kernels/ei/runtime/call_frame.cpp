#include "ei/runtime/call_frame.h"

#include "ei/runtime/debug_checks.h"
#include "ei/runtime/shapes.h"

namespace EI_NAMESPACE::runtime {

bool CallFrame::enter(int layer, bool is_needed) const {
  if (shapes->status()) return false;
  if (is_needed) return !kDebug || checks->before(*this, layer);
  shapes->skip(layer);
  if (hook.call) hook.call(hook.state, *this, layer, false);
  return false;
}

void CallFrame::leave(int layer) const {
  if (kDebug) checks->after(*this, layer);
  if (hook.call) hook.call(hook.state, *this, layer, true);
}

void CallFrame::found(int size, std::int64_t value) const { shapes->found(size, value); }

const std::byte* CallFrame::address(const Place& place) const {
  const std::int64_t offset = place.offset.at(sizes);
  switch (place.space) {
    case Space::weights:
      return weights_start + offset;
    case Space::input:
      return input<std::byte>(place.index) + offset;
    case Space::output:
      return output<std::byte>(place.index) + offset;
    case Space::state:
      return state_start + offset;
    case Space::trace:
      return trace<std::byte>(static_cast<std::size_t>(offset));
    case Space::arena:
      break;
  }
  return arena_start + offset;
}

}  // namespace EI_NAMESPACE::runtime
