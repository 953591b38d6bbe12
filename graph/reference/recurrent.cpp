// Recurrent networks in double precision, one sequence at a time. In a matrix over time, each row is a step.

#include <Eigen/Core>

#include "graph/recurrence.hpp"

namespace opcost {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::RowVectorXd;
using Array = Eigen::Array<double, 1, Eigen::Dynamic>;
using Tensors = std::map<TensorId, std::vector<double>>;

Array sigmoid(const Array& x) { return 1 / (1 + (-x).exp()); }

/// A bias is a matrix of one row.
template <class Target, class Data>
Eigen::Map<Target> part_of(Data* weights, const WeightPart& part) {
  return {weights + part.offset, part.shape.size() == 1 ? 1 : part.shape[0], part.shape.back()};
}

struct State {
  Row h;
  Row c;
};

/// One direction of one layer over one sequence. It keeps what its backward pass needs.
class Sweep {
 public:
  Sweep(const RecurrentSizes& sizes, const LayerWeights& parts, const double* weights, bool reversed)
      : sizes_(sizes), parts_(parts), weights_(weights), reversed_(reversed) {}

  /// Leaves the final state in `state`.
  Matrix forward(const Matrix& x, State& state) {
    x_ = x;
    from_input_ = parts_.input.shape.empty() ? Matrix(x.replicate(1, sizes_.gates()))
                                             : Matrix(x * part(parts_.input).transpose());
    if (sizes_.bias) from_input_.rowwise() += part(parts_.input_bias).row(0);
    from_state_.resizeLike(from_input_);
    h_before_.resize(x.rows(), sizes_.width());
    c_before_.resize(x.rows(), sizes_.hidden);
    Matrix y(x.rows(), sizes_.width());
    unprojected_.resize(x.rows(), sizes_.hidden);
    for (int64_t step = 0; step < x.rows(); ++step) {
      const int64_t t = reversed_ ? x.rows() - 1 - step : step;
      h_before_.row(t) = state.h;
      c_before_.row(t) = state.c;
      from_state_.row(t) = state.h * part(parts_.recurrent).transpose();
      if (sizes_.bias) from_state_.row(t) += part(parts_.recurrent_bias);
      state = cell(t);
      unprojected_.row(t) = state.h;
      if (sizes_.projection > 0) state.h = unprojected_.row(t) * part(parts_.projection).transpose();
      y.row(t) = state.h;
    }
    return y;
  }

  /// Takes the final state's gradient in `state` and leaves the initial one's. Adds `copies` times the
  /// weights' gradients to `dw`, unless that is null.
  Matrix backward(Matrix dy, State& state, double* dw, double copies) {
    d_input_.resizeLike(from_input_);
    d_state_.resizeLike(from_input_);
    for (int64_t step = x_.rows() - 1; step >= 0; --step) {
      const int64_t t = reversed_ ? x_.rows() - 1 - step : step;
      dy.row(t) += state.h;
      state.h = sizes_.projection > 0 ? Row(dy.row(t) * part(parts_.projection)) : Row(dy.row(t));
      cell_gradient(t, state);
      state.h += d_state_.row(t) * part(parts_.recurrent);
    }
    const auto add = [&](const WeightPart& target, const Matrix& gradient, const Matrix& input) {
      if (dw != nullptr && !target.shape.empty())
        part_of<Matrix>(dw, target).noalias() += copies * gradient.transpose() * input;
    };
    const Matrix ones = Matrix::Ones(x_.rows(), 1);
    add(parts_.input, d_input_, x_);
    add(parts_.recurrent, d_state_, h_before_);
    add(parts_.projection, dy, unprojected_);
    add(parts_.input_bias, ones, d_input_);
    add(parts_.recurrent_bias, ones, d_state_);
    if (!parts_.input.shape.empty()) return d_input_ * part(parts_.input);
    Matrix dx = Matrix::Zero(x_.rows(), sizes_.hidden);
    for (int64_t index = 0; index < sizes_.gates(); ++index)
      dx += d_input_.middleCols(index * sizes_.hidden, sizes_.hidden);
    return dx;
  }

 private:
  [[nodiscard]] Eigen::Map<const Matrix> part(const WeightPart& which) const {
    return part_of<const Matrix>(weights_, which);
  }
  [[nodiscard]] Array gate(const Matrix& source, int64_t t, int64_t index) const {
    return source.row(t).segment(index * sizes_.hidden, sizes_.hidden);
  }
  [[nodiscard]] Array sum(int64_t t, int64_t index) const {
    return gate(from_input_, t, index) + gate(from_state_, t, index);
  }
  /// A GRU's proposal for its next state.
  [[nodiscard]] Array proposal(int64_t t) const {
    return (gate(from_input_, t, 2) + sigmoid(sum(t, 0)) * gate(from_state_, t, 2)).tanh();
  }

  [[nodiscard]] State cell(int64_t t) const {
    if (sizes_.cell == "lstm") {
      const Array c = sigmoid(sum(t, 1)) * c_before_.row(t).array() + sigmoid(sum(t, 0)) * sum(t, 2).tanh();
      return {sigmoid(sum(t, 3)) * c.tanh(), c};
    }
    if (sizes_.cell == "gru")
      return {proposal(t) + sigmoid(sum(t, 1)) * (h_before_.row(t).array() - proposal(t)), c_before_.row(t)};
    return {sizes_.cell == "rnn_relu" ? Array(sum(t, 0).max(0)) : Array(sum(t, 0).tanh()), c_before_.row(t)};
  }

  /// Fills in the gates' gradients. In `state`, it turns the cell's outputs' gradients into those of its
  /// inputs, but for what passes through the recurrent matrix.
  void cell_gradient(int64_t t, State& state) {
    const Array dh = state.h;
    state.h = Row::Zero(sizes_.width());
    if (sizes_.cell == "gru") {
      const Array reset = sigmoid(sum(t, 0));
      const Array update = sigmoid(sum(t, 1));
      const Array d_proposal = dh * (1 - update) * (1 - proposal(t).square());
      d_input_.row(t) << d_proposal * gate(from_state_, t, 2) * reset * (1 - reset),
          dh * (h_before_.row(t).array() - proposal(t)) * update * (1 - update), d_proposal;
      d_state_.row(t) << d_input_.row(t).head(2 * sizes_.hidden), (d_proposal * reset).matrix();
      state.h = dh * update;
      return;
    }
    if (sizes_.cell == "lstm") {
      const Array in = sigmoid(sum(t, 0));
      const Array forget = sigmoid(sum(t, 1));
      const Array fresh = sum(t, 2).tanh();
      const Array out = sigmoid(sum(t, 3));
      const Array squashed = cell(t).c.array().tanh();
      const Array dc = state.c.array() + dh * out * (1 - squashed.square());
      d_input_.row(t) << dc * fresh * in * (1 - in), dc * c_before_.row(t).array() * forget * (1 - forget),
          dc * in * (1 - fresh.square()), dh * squashed * out * (1 - out);
      state.c = dc * forget;
    } else {
      const Array h = unprojected_.row(t);
      d_input_.row(t) = dh * (sizes_.cell == "rnn_relu" ? Array(h.sign()) : Array(1 - h.square()));
    }
    d_state_.row(t) = d_input_.row(t);
  }

  const RecurrentSizes& sizes_;
  const LayerWeights& parts_;
  const double* weights_;
  bool reversed_;
  Matrix x_, from_input_, from_state_, h_before_, c_before_, unprojected_, d_input_, d_state_;
};

class Network {
 public:
  Network(const Recurrence& recurrence, const Tensors& inputs)
      : r_(recurrence), inputs_(inputs), parts_(recurrence.weights()) {}

  /// Equal sequences are worked out once.
  Tensors run() && {
    std::map<std::vector<double>, Shape> rows_by_content;
    for (int64_t row = 0; row < r_.batch; ++row) {
      std::vector<double> content = {static_cast<double>(r_.length(row))};
      for (const auto& [tensor, values] : inputs_) {
        if (tensor == r_.w) continue;
        const Matrix own = slice(tensor, row, is_sequence(tensor) ? r_.steps : std::ssize(parts_));
        content.insert(content.end(), own.data(), own.data() + own.size());
      }
      rows_by_content[content].push_back(row);
    }
    if (r_.pass == Pass::backward_weights) outputs_[r_.outputs[0]].resize(r_.weight_count());
    for (const auto& entry : rows_by_content) run_rows(entry.second);
    return std::move(outputs_);
  }

 private:
  [[nodiscard]] bool is_sequence(TensorId tensor) const {
    return tensor == r_.x || (!r_.gradients.empty() && tensor == r_.gradients[0]);
  }

  /// One row of the batch from a tensor of `depth` steps or layers.
  [[nodiscard]] Matrix slice(TensorId tensor, int64_t row, int64_t depth) const {
    const std::vector<double>& values = inputs_.at(tensor);
    const int64_t width = std::ssize(values) / depth / r_.batch;
    return Eigen::Map<const Matrix>(values.data(), depth, r_.batch * width).middleCols(row * width, width);
  }

  void put(TensorId tensor, const Shape& rows, int64_t depth, const Matrix& values) {
    std::vector<double>& all = outputs_[tensor];
    all.resize(depth * r_.batch * values.cols());
    Eigen::Map<Matrix> whole(all.data(), depth, r_.batch * values.cols());
    for (const int64_t row : rows) whole.block(0, row * values.cols(), values.rows(), values.cols()) = values;
  }

  /// Zeros where there are no tensors.
  [[nodiscard]] std::vector<State> states_of(const TensorIds& tensors, int64_t row) const {
    const int64_t depth = std::ssize(parts_);
    const Matrix h = tensors.empty() ? Matrix::Zero(depth, r_.width()) : slice(tensors[0], row, depth);
    const Matrix c = tensors.size() < 2 ? Matrix::Zero(depth, r_.hidden) : slice(tensors[1], row, depth);
    std::vector<State> states;
    for (int64_t i = 0; i < depth; ++i) states.push_back({h.row(i), c.row(i)});
    return states;
  }

  void put_results(const Shape& rows, const Matrix& sequence, const std::vector<State>& states) {
    put(r_.outputs[0], rows, r_.steps, sequence);
    for (size_t which = 1; which < r_.outputs.size(); ++which) {
      Matrix stacked(states.size(), which == 1 ? r_.width() : r_.hidden);
      for (int64_t i = 0; i < stacked.rows(); ++i) stacked.row(i) = which == 1 ? states[i].h : states[i].c;
      put(r_.outputs[which], rows, stacked.rows(), stacked);
    }
  }

  void run_rows(const Shape& rows) {
    const int64_t length = r_.length(rows[0]);
    const int64_t width = r_.width();
    std::vector<Sweep> sweeps;
    std::vector<State> states = states_of(r_.states, rows[0]);
    Matrix x = slice(r_.x, rows[0], r_.steps).topRows(length);
    for (int64_t layer = 0; layer < r_.layers; ++layer) {
      Matrix y(length, r_.directions * width);
      for (int64_t direction = 0; direction < r_.directions; ++direction) {
        const size_t i = sweeps.size();
        y.middleCols(direction * width, width) =
            sweeps.emplace_back(r_, parts_[i], inputs_.at(r_.w).data(), direction == 1).forward(x, states[i]);
      }
      x = y;
    }
    if (r_.pass == Pass::forward) return put_results(rows, x, states);

    double* dw = r_.pass == Pass::backward_weights ? outputs_[r_.outputs[0]].data() : nullptr;
    states = states_of({r_.gradients.begin() + 1, r_.gradients.end()}, rows[0]);
    Matrix dy = slice(r_.gradients[0], rows[0], r_.steps).topRows(length);
    for (int64_t layer = r_.layers - 1; layer >= 0; --layer) {
      Matrix dx = Matrix::Zero(length, layer == 0 ? r_.features : r_.directions * width);
      for (int64_t direction = 0; direction < r_.directions; ++direction) {
        const int64_t i = layer * r_.directions + direction;
        dx += sweeps[i].backward(dy.middleCols(direction * width, width), states[i], dw,
                                 static_cast<double>(rows.size()));
      }
      dy = dx;
    }
    if (dw == nullptr) put_results(rows, dy, states);
  }

  const Recurrence& r_;
  const Tensors& inputs_;
  std::vector<LayerWeights> parts_;
  Tensors outputs_;
};

}  // namespace

Tensors reference_recurrence(const Recurrence& recurrence, const Tensors& inputs) {
  return Network(recurrence, inputs).run();
}

}  // namespace opcost
