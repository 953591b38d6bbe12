#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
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
  enum class Use { input, parameter, state, output_gradient, seed, fixed };

  std::string name;
  TensorId tensor = 0;
  Use use = Use::input;
  Range range;  ///< For random values, where no file gives it.
  size_t node = 0;
  std::optional<TensorId> gradient;

  /// Whether it belongs in a file of weights.
  [[nodiscard]] bool is_weight() const { return use == Use::parameter || use == Use::state; }
};

/// A tensor that the program delivers: an output, a parameter's gradient or updated state.
struct Result {
  std::string name;
  TensorId tensor = 0;
};

/// A tensor, and another of its type that stands in for it.
struct Substitute {
  TensorId original = 0;
  TensorId tensor = 0;
};

struct Step {
  size_t node = 0;
  Pass pass = Pass::forward;
  size_t problem = 0;
  TensorIds arguments;                  ///< The program's tensor for each of the problem's.
  std::vector<size_t> fused_nodes;      ///< Those besides `node` whose work it does.
  std::vector<Substitute> comparisons;  ///< In a check: what must be equal once this step has run.

  /// All of them, in the model's order.
  [[nodiscard]] std::vector<size_t> nodes() const;
};

/// Another way to do the work of a few steps. It runs where the last of them stood.
struct Alternative {
  std::string what;            ///< Such as "fused" or "space to depth".
  std::vector<size_t> covers;  ///< Places in Program::steps, in order.
  std::vector<Step> setup;
  /// They give what the covered steps gave. A step that several alternatives have runs once.
  std::vector<Step> steps;
  std::vector<Substitute> placements;  ///< Weights and their gradients that become parts of a larger tensor.
};

struct KeyedProblem {
  std::string key;
  Problem problem;
};

/// The choices that a model is lowered under.
struct Strategy {
  Layout layout = Layout::nchw;
  bool fused = true;                   ///< Whether operators that have a fused form take it.
  std::optional<Layout> input_layout;  ///< Of the inputs that state none, if not `layout`.
  std::vector<Layout> node_layouts;    ///< If not empty, these take the place of `layout`.
  /// By node and input: the type that the input is first copied to.
  std::map<std::pair<size_t, size_t>, TensorType> conversions;

  bool operator==(const Strategy&) const = default;
};

struct Recipe;

/// A model lowered to primitives under one strategy: the forward steps, then in training the backward ones.
struct Program {
  Strategy strategy;
  std::shared_ptr<const Recipe>
      recipe;  ///< For a whole model: how to get its program under another strategy.
  bool trains = false;
  bool optimizes = false;   ///< Whether alternatives were looked for.
  bool can_fuse = false;    ///< Whether `strategy.fused` made a difference,
  bool has_layout = false;  ///< and whether `strategy.layout` did.
  std::vector<Tensor> tensors;
  std::vector<KeyedProblem> problems;  ///< Each distinct one once.
  std::unordered_multimap<size_t, size_t> problems_by_hash;
  std::vector<Step> setup;  ///< Transforms of weights, done once ahead of all inference.
  std::vector<Step> steps;
  std::vector<Alternative> alternatives;
  std::vector<Source> sources;
  std::vector<Result> results;
  std::vector<TensorIds> node_outputs;
  std::vector<int64_t> node_parameters;  ///< The trainable elements that each node owns.
  int64_t saved_bytes = 0;               ///< Activations that the backward pass reads from the forward one.

  TensorId add_tensor(TensorType type);
  /// The same memory, from an element offset on, seen as another type.
  TensorId add_view(TensorId base, TensorType type, int64_t offset = 0);
  /// A step of primitives over this program's tensors. What one hands to another stays inside the step,
  /// unless it is `kept`. The caller gives it its node, its pass and its place.
  Step make_step(std::vector<Primitive> primitives, const TensorIds& kept = {});
  /// What make_step() was given.
  [[nodiscard]] std::vector<Primitive> primitives_of(const Step& step) const;
  [[nodiscard]] TensorIds with_role(const Step& step, Role role) const;

  [[nodiscard]] const Shape& shape_of(Edge edge) const;
  /// Forward FLOPs of each node.
  [[nodiscard]] std::vector<double> node_flops() const;
  /// The problems that its setup and steps use, in order.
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
/// One program for each layout that the model may take as a whole, fused and not.
std::vector<Program> lower_each_way(const Model& model, Gradients gradients = {},
                                    std::optional<Layout> input_layout = {});

}  // namespace opcost
