#pragma once

#include <string>
#include <vector>

#include "graph/model.hpp"
#include "graph/problem.hpp"

namespace opcost {

struct Tensor {
  TensorType type;
  TensorId storage = 0;  ///< The tensor whose memory it is: itself, unless it is a view.
  int64_t offset_bytes = 0;
};

/// A tensor that the program is given.
struct Source {
  enum class Use { input, parameter, state, output_gradient, seed };

  std::string name;
  TensorId tensor = 0;
  Use use = Use::input;
  Range range;  ///< For random values, where no file gives it.

  /// Whether it belongs in a file of weights.
  [[nodiscard]] bool is_weight() const { return use == Use::parameter || use == Use::state; }
};

/// A tensor that the program delivers: an output, a parameter's gradient or updated state.
struct Result {
  std::string name;
  TensorId tensor = 0;
};

struct Step {
  size_t node = 0;
  Pass pass = Pass::forward;
  size_t problem = 0;
  TensorIds arguments;  ///< The program's tensor for each of the problem's.
};

struct KeyedProblem {
  std::string key;
  Problem problem;
};

/// The choices that a model is lowered under.
struct Strategy {
  Layout layout = Layout::nchw;
  bool fused = true;  ///< Whether operators that have a fused form take it.
};

/// A model lowered to primitives under one strategy: the forward steps, then in training the backward ones.
struct Program {
  Strategy strategy;
  bool can_fuse = false;  ///< Whether `strategy.fused` made a difference.
  std::vector<Tensor> tensors;
  std::vector<KeyedProblem> problems;  ///< Each distinct one once.
  std::vector<Step> steps;
  std::vector<Source> sources;
  std::vector<Result> results;
  std::vector<TensorIds> node_outputs;
  std::vector<int64_t> node_parameters;  ///< The trainable elements that each node owns.
  int64_t saved_bytes = 0;               ///< Activations that the backward pass reads from the forward one.

  [[nodiscard]] const Shape& shape_of(Edge edge) const;
  /// Forward FLOPs of each node.
  [[nodiscard]] std::vector<double> node_flops() const;
  /// The problems that its steps use, in order.
  [[nodiscard]] std::vector<size_t> used_problems() const;
};

/// Which gradients training works out. A model needs none for its inputs; a single operator may.
struct Gradients {
  bool inputs = false;
  bool parameters = true;
  bool accumulate = false;  ///< They are added to gradients that are already there.
};

/// Infers every shape on the way, and rejects a node whose inputs do not suit it.
Program lower(const Model& model, Strategy strategy, Gradients gradients = {});
/// One program for each strategy that the model may take.
std::vector<Program> lower_each_way(const Model& model, Gradients gradients = {});

}  // namespace opcost
