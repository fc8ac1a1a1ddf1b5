#include "ei/runtime/call_frame.h"

#include "ei/runtime/debug_checks.h"

namespace EI_NAMESPACE::runtime {

bool CallFrame::enter(int layer) const { return !kDebug || checks->before(*this, layer); }

void CallFrame::leave(int layer) const {
  if (kDebug) checks->after(*this, layer);
  if (hook.call) hook.call(hook.state, *this, layer);
}

const std::byte* CallFrame::address(const Place& place) const {
  switch (place.space) {
    case Space::weights:
      return weights_start + place.offset;
    case Space::input:
      return input<std::byte>(place.index) + place.offset;
    case Space::output:
      return output<std::byte>(place.index) + place.offset;
    case Space::trace:
      return trace<std::byte>(place.offset);
    case Space::arena:
      break;
  }
  return arena_start + place.offset;
}

}  // namespace EI_NAMESPACE::runtime
