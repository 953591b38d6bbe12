#pragma once

#include <string>
#include <vector>

#include "graph/problem.hpp"

namespace opcost {

/// One matrix or bias within the block that holds all of a recurrent network's weights.
struct WeightPart {
  std::string name;  ///< PyTorch's, such as "weight_ih_l0_reverse".
  Shape shape;
  int64_t offset = 0;
};

/// One direction of one layer. A part that it lacks has an empty shape.
struct LayerWeights {
  WeightPart input, recurrent, input_bias, recurrent_bias, projection;
};

/// The sizes of a recurrent network. Sequences are [steps, batch, features], and states
/// [layers * directions, batch, features].
struct RecurrentSizes {
  std::string cell;  ///< rnn_relu, rnn_tanh, lstm or gru.
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t features = 0;
  int64_t hidden = 0;
  int64_t projection = 0;  ///< 0 for none.
  int64_t layers = 1;
  int64_t directions = 1;
  bool bias = true;
  bool skips_input = false;  ///< The first layer adds its input to each gate without a matrix.
  double dropout = 0;
  Shape lengths;  ///< Empty if every sequence has all the steps.

  [[nodiscard]] int64_t gates() const;
  [[nodiscard]] size_t state_count() const { return cell == "lstm" ? 2 : 1; }
  /// The features that one direction puts out.
  [[nodiscard]] int64_t width() const { return projection > 0 ? projection : hidden; }
  [[nodiscard]] int64_t length(int64_t row) const { return lengths.empty() ? steps : lengths[row]; }
  /// As cuDNN lays them out: each layer's matrices, and then each layer's biases.
  [[nodiscard]] std::vector<LayerWeights> weights() const;
  [[nodiscard]] int64_t weight_count() const;
  [[nodiscard]] double multiply_adds() const;
  [[nodiscard]] Attributes attributes() const;
};

/// The parts of a recurrent primitive. `states` are h, and for an LSTM c. The gradients' inputs are all that
/// the reference needs; the opaque ones are what cuDNN's earlier passes left.
///
///     forward  x, w [, states] -> y, final states [, reserve]
///     dgrad    x, w [, states], dy [, final states' gradients], y, reserve -> dx [, states' gradients]
///     wgrad    x, w [, states], dy [, final states' gradients], y, reserve, dx -> dw
struct Recurrence : RecurrentSizes {
  Recurrence(const Problem& problem, const Primitive& primitive);

  [[nodiscard]] Range range_of(const Problem& problem, TensorId input) const;

  Pass pass;
  TensorId x, w;
  TensorIds states;
  TensorIds gradients;  ///< dy, and then any of the final states.
  TensorIds opaque;
  TensorIds outputs;  ///< Without the reserve.
};

/// Works out the outputs in double precision. Tensors go in and come out whole, row-major and by id.
std::map<TensorId, std::vector<double>> reference_recurrence(
    const Recurrence& recurrence, const std::map<TensorId, std::vector<double>>& inputs);

}  // namespace opcost
