// The steps of an LSTM, a GRU or a plain RNN. The inputs' share of the gates, which does not depend
// on the state, has been computed for all steps at once by a matrix product.
#pragma once

#include <cstdint>

#include "ei/ops/activation.h"
#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// Gates are in the order: input, output, forget, cell (LSTM); update, reset, hidden (GRU).
enum class Cell { rnn, gru, lstm };

constexpr Index gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

// All operands are dense.
struct Recurrent {
  Cell cell = Cell::rnn;
  Index steps = 0, batch = 0, directions = 1, hidden = 0;
  bool reverse = false;  // Of the first direction; a second always runs backwards.

  const float* projected = nullptr;  // [step][batch][direction][gate][hidden]
  const float* weights = nullptr;    // [direction][hidden][gate][hidden]
  // Those below are optional.
  const float* bias = nullptr;            // [direction][input's, state's][gate][hidden]
  const std::int32_t* lengths = nullptr;  // [batch]; clamped to 0..steps.
  const float* initial_hidden = nullptr;  // [direction][batch][hidden]
  const float* initial_cell = nullptr;
  const float* peepholes = nullptr;  // [direction][input, output, forget][hidden]
  float* sequence = nullptr;         // [step][batch][direction][hidden]
  float* final_hidden = nullptr;     // [direction][batch][hidden]
  float* final_cell = nullptr;

  std::array<Activation, 6> activations{};  // Three for each direction.
  float clip = 0;                           // Bounds the gates before their activation, unless 0.
  bool couples_forget = false;              // LSTM: forget = 1 - input.
  bool linear_before_reset = false;         // GRU.
  bool quantises_state = false;  // LSTM: the weights see it as DynamicQuantizeLinear rounds it.
};

// The two states, a spare line and the gates.
inline Index scratch_bytes(const Recurrent& op) {
  return Index{sizeof(float)} * (3 + gate_count(op.cell)) * op.hidden;
}

void run(const Workers& workers, const Recurrent& op);

}  // namespace EI_NAMESPACE
