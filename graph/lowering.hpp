#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/program.hpp"

namespace opcost {

/// Gradients, of which some may be absent: of an output that nobody reads, or an input that needs none.
using MaybeIds = std::vector<std::optional<TensorId>>;

/// What an operator writes itself down with. It emits its forward steps and records how each gradient is
/// made; the recorded rules then run in reverse to give the backward pass.
class Lowering {
 public:
  Lowering(const Model& model, Strategy strategy, Gradients gradients);
  Program run() &&;

  [[nodiscard]] bool training() const { return model_.mode == Mode::train; }
  /// The current node's.
  Layout layout();
  /// For an operator that has both a fused and a plain form: which one it is to take.
  bool fuses();
  /// The type of a tensor that the model is given: channels last, if that is its layout, from four axes up.
  TensorType given_type(const Shape& shape);
  [[nodiscard]] DType dtype() const;
  /// `attributes`, with what the model's precision allows a product over `x`.
  [[nodiscard]] Attributes with_precision(TensorId x, Attributes attributes = {}) const;
  /// Where the size named `batch` stands in one of the current node's inputs, if that is known.
  [[nodiscard]] std::optional<size_t> batch_axis(size_t input) const;

  [[nodiscard]] TensorType type(TensorId tensor) const { return program_.tensors[tensor].type; }
  [[nodiscard]] Shape shape(TensorId tensor) const { return program_.tensors[tensor].type.shape; }
  [[nodiscard]] size_t rank(TensorId tensor) const { return program_.tensors[tensor].type.rank(); }
  [[nodiscard]] int64_t elements(TensorId tensor) const { return program_.tensors[tensor].type.elements(); }
  [[nodiscard]] DType dtype(TensorId tensor) const { return program_.tensors[tensor].type.dtype; }
  /// Its type without gaps, which is also that of its gradient.
  [[nodiscard]] TensorType dense(TensorId tensor) const { return program_.tensors[tensor].type.dense(); }

  TensorId tensor(TensorType type);
  /// The same memory, from an element offset on, seen as another type. Gradients do not pass through.
  TensorId view(TensorId base, TensorType type, int64_t offset = 0);
  /// The current node's learned tensor of this name, such as "weight".
  TensorId parameter(const std::string& name, const TensorType& type, Range range);
  /// Makes a tensor, which may be a view, one of the current node's parameters.
  void adopt_parameter(const std::string& name, TensorId tensor, Range range);
  /// A tensor of the current node that is given but not learned.
  TensorId source(const std::string& name, const TensorType& type, Source::Use use, Range range);
  /// Keeps the random values of an integer input below `count`.
  void limit_indices(TensorId indices, int64_t count);
  void result(const std::string& name, TensorId tensor);

  /// One step of several primitives, as Program::make_step() makes it.
  void emit(std::vector<Primitive> primitives, const TensorIds& kept = {});
  /// One step of one primitive. Returns its output.
  TensorId emit(std::string_view primitive, TensorIds inputs, TensorType output, Attributes attributes = {});
  /// The same with several outputs.
  TensorIds emit_all(std::string_view primitive, TensorIds inputs, std::vector<TensorType> outputs,
                     Attributes attributes = {});

  [[nodiscard]] bool needs_gradient(TensorId tensor) const { return flows_[tensor].needed; }
  [[nodiscard]] bool any_needs_gradient(const TensorIds& tensors) const;
  /// Records how `input`'s gradient follows from `output`'s.
  void differentiate(TensorId output, TensorId input, std::function<TensorId(TensorId)> rule);
  /// The same for several at once. The rule runs if any of the outputs has a gradient.
  void differentiate(const TensorIds& outputs, const TensorIds& inputs,
                     std::function<MaybeIds(const MaybeIds&)> rule);
  /// Within such a rule: the pass that its next steps belong to.
  void enter_pass(Pass pass) { pass_ = pass; }

 private:
  struct Flow {
    bool needed = false;
    bool is_parameter = false;
    std::optional<TensorId> gradient;
    bool starts_given = false;  ///< Its gradient is added to one that is already there.
  };
  /// Where a tensor's memory is filled, as a place in the program's steps or sources.
  struct Origin {
    std::optional<size_t> step;
    std::optional<size_t> source;
    int64_t limit = INT64_MAX;  ///< On the indices that it leads to.
  };
  struct Rule {
    size_t node;
    TensorIds outputs;
    TensorIds inputs;
    std::function<MaybeIds(const MaybeIds&)> apply;
  };

  TensorId add_source(std::string name, TensorId tensor, Source::Use use, Range range);
  void add_parameter(size_t owner, const std::string& name, TensorId tensor, Range range);
  void lower_input(const Node& node);
  TensorId converted(TensorId tensor, size_t input);
  void lower_node(const Node& node);
  void run_backward();
  void accumulate(TensorId tensor, TensorId gradient);
  TensorId add_to_given(TensorId given, TensorId gradient);

  const Model& model_;
  Gradients gradients_;
  Program program_;
  size_t node_ = 0;
  Pass pass_ = Pass::forward;
  std::vector<Flow> flows_;
  std::unordered_map<TensorId, Origin> origins_;
  std::vector<Rule> rules_;
  std::vector<std::optional<size_t>> batch_axes_;  ///< Of each node's first output.
  /// With `accumulate`: the lone convolution or product that made each tensor.
  std::map<TensorId, Primitive> products_;
  std::unordered_map<std::string, TensorId> parameters_;
  std::unordered_map<TensorId, TensorId> in_other_layout_;
};

}  // namespace opcost
