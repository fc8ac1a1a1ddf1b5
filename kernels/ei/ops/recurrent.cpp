#include "ei/ops/recurrent.h"

#include "ei/ops/fold.h"
#include "ei/ops/math.h"

namespace EI_NAMESPACE {
namespace {

// to[i] = function(from[i]...)
template <class Function, class... From>
EI_INLINE void assign(float* to, Index length, const Function& function, const From*... from) {
  for_each_vector(length, [&](Index at, int count) {
    store_first(to + at, function(load_first(from + at, count)...), count);
  });
}

// A null `from` is zeros.
void copy_or_clear(float* to, const float* from, Index length) {
  const std::size_t bytes = sizeof(float) * static_cast<std::size_t>(length);
  from ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
}

void add_to(float* to, const float* from, Index length) {
  if (from) assign(to, length, [](Vec a, Vec b) { return a + b; }, to, from);
}

const float* offset_or_null(const float* base, Index offset) {
  return base ? base + offset : nullptr;
}

// To 256 steps over a range that holds the values and zero.
void round_to_steps(float* values, Index length) {
  float least = 0, most = 0;
  for (Index i = 0; i < length; ++i) {
    least = values[i] < least ? values[i] : least;
    most = values[i] > most ? values[i] : most;
  }
  if (least == most) return;
  const Vec step = splat((most - least) / 255), zero_point = round(splat(-least) / step);
  const auto rounded = [&](Vec x) {
    return (clamp(round(x / step) + zero_point, Vec{}, splat(255.0f)) - zero_point) * step;
  };
  assign(values, length, rounded, values);
}

// One sequence in one direction.
class Sequence {
 public:
  Sequence(const Recurrent& op, Index direction, float* scratch)
      : op_(op),
        size_(op.hidden),
        pitch_(gate_count(op.cell) * size_),
        weights_(op.weights + direction * size_ * pitch_),
        input_bias_(offset_or_null(op.bias, 2 * direction * pitch_)),
        state_bias_(offset_or_null(input_bias_, pitch_)),
        peepholes_(offset_or_null(op.peepholes, 3 * direction * size_)),
        activations_(op.activations.data() + 3 * direction),
        hidden_(scratch),
        cell_(hidden_ + size_),
        spare_(cell_ + size_),
        gates_(spare_ + size_) {}

  float* hidden() const { return hidden_; }
  float* cell() const { return cell_; }

  void step(const float* projected) const {
    copy_or_clear(gates_, projected, pitch_);
    add_to(gates_, input_bias_, pitch_);
    if (op_.cell == Cell::gru) return step_gru();
    if (op_.quantises_state) round_to_steps(hidden_, size_);
    add_state(hidden_, 0, pitch_, gates_);
    if (op_.cell == Cell::lstm) return step_lstm();
    open(0, gates_, size_);
    copy_or_clear(hidden_, gates_, size_);
  }

 private:
  // to += state * weights + the state's bias, for `count` columns from `first`.
  void add_state(const float* state, Index first, Index count, float* to) const {
    add_to(to, offset_or_null(state_bias_, first), count);
    const float* row = weights_ + first;
    Index k = 0;
    // Four rows a pass read the weights in order and touch the sums a quarter as often.
    for (; k + 4 <= size_; k += 4, row += 4 * pitch_) {
      const Vec a = splat(state[k]), b = splat(state[k + 1]);
      const Vec c = splat(state[k + 2]), d = splat(state[k + 3]);
      const auto add_four = [&](Vec sum, Vec w, Vec x, Vec y, Vec z) {
        return fma(d, z, fma(c, y, fma(b, x, fma(a, w, sum))));
      };
      assign(to, count, add_four, to, row, row + pitch_, row + 2 * pitch_, row + 3 * pitch_);
    }
    for (; k < size_; ++k, row += pitch_) {
      const Vec a = splat(state[k]);
      assign(to, count, [&](Vec sum, Vec w) { return fma(a, w, sum); }, to, row);
    }
  }

  void open(int activation, float* gates, Index count) const {
    if (op_.clip > 0) {
      const Vec limit = splat(op_.clip);
      assign(gates, count, [&](Vec gate) { return clamp(gate, -limit, limit); }, gates);
    }
    apply(activation, gates, count);
  }

  void apply(int activation, void* row, Index count) const {
    activate<float>(activations_[activation], {1, &row, nullptr, 0, static_cast<int>(count)});
  }

  void open_with_peephole(Index gate) const {
    float* values = gates_ + gate * size_;
    if (peepholes_) {
      const auto peep = [](Vec sum, Vec weight, Vec cell) { return fma(weight, cell, sum); };
      assign(values, size_, peep, values, peepholes_ + gate * size_, cell_);
    }
    open(0, values, size_);
  }

  void step_lstm() const {
    float *input = gates_, *output = input + size_, *forget = output + size_;
    float* candidate = forget + size_;
    open_with_peephole(0);
    if (op_.couples_forget) {
      assign(forget, size_, [](Vec gate) { return 1.0f - gate; }, input);
    } else {
      open_with_peephole(2);
    }
    open(1, candidate, size_);
    const auto update = [](Vec f, Vec cell, Vec i, Vec fresh) { return fma(f, cell, i * fresh); };
    assign(cell_, size_, update, forget, cell_, input, candidate);
    open_with_peephole(1);
    copy_or_clear(hidden_, cell_, size_);
    apply(2, hidden_, size_);
    assign(hidden_, size_, [](Vec a, Vec b) { return a * b; }, hidden_, output);
  }

  void step_gru() const {
    float *update = gates_, *reset = update + size_, *candidate = reset + size_;
    add_state(hidden_, 0, 2 * size_, gates_);
    open(0, gates_, 2 * size_);
    if (op_.linear_before_reset) {
      copy_or_clear(spare_, nullptr, size_);
      add_state(hidden_, 2 * size_, size_, spare_);
      const auto gate = [](Vec sum, Vec r, Vec state) { return fma(r, state, sum); };
      assign(candidate, size_, gate, candidate, reset, spare_);
    } else {
      assign(spare_, size_, [](Vec r, Vec state) { return r * state; }, reset, hidden_);
      add_state(spare_, 2 * size_, size_, candidate);
    }
    open(1, candidate, size_);
    const auto mix = [](Vec z, Vec fresh, Vec state) { return fma(1.0f - z, fresh, z * state); };
    assign(hidden_, size_, mix, update, candidate, hidden_);
  }

  const Recurrent& op_;
  const Index size_, pitch_;
  const float *const weights_, *const input_bias_, *const state_bias_, *const peepholes_;
  const Activation* const activations_;
  float *const hidden_, *const cell_, *const spare_, *const gates_;
};

void run_sequence(const Recurrent& op, Index direction, Index sample, float* scratch) {
  const Sequence sequence(op, direction, scratch);
  const Index size = op.hidden, state = (direction * op.batch + sample) * size;
  copy_or_clear(sequence.hidden(), offset_or_null(op.initial_hidden, state), size);
  copy_or_clear(sequence.cell(), offset_or_null(op.initial_cell, state), size);
  const Index length = op.lengths ? min(max(op.lengths[sample], 0), op.steps) : op.steps;
  for (Index n = 0; n < op.steps; ++n) {
    const bool runs = n < length;
    const Index step = runs && (op.reverse || direction == 1) ? length - 1 - n : n;
    const Index place = ((step * op.batch + sample) * op.directions + direction) * size;
    if (runs) sequence.step(op.projected + place * gate_count(op.cell));
    if (op.sequence) copy_or_clear(op.sequence + place, runs ? sequence.hidden() : nullptr, size);
  }
  // An empty sequence ends in zeros, whatever state it began in.
  if (op.final_hidden) {
    copy_or_clear(op.final_hidden + state, length > 0 ? sequence.hidden() : nullptr, size);
  }
  if (op.final_cell) {
    copy_or_clear(op.final_cell + state, length > 0 ? sequence.cell() : nullptr, size);
  }
}

}  // namespace

void run(const Workers& workers, const Recurrent& op) {
  const Index cost = op.steps * op.hidden * op.hidden * gate_count(op.cell);
  workers.for_ranges(op.directions * op.batch, cost, [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end; ++item) {
      run_sequence(op, item / op.batch, item % op.batch, reinterpret_cast<float*>(scratch));
    }
  });
}

}  // namespace EI_NAMESPACE
