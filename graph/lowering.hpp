#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/program.hpp"

namespace opcost {

/// What an operator writes itself down with. It emits its forward steps and records how each gradient is
/// made; the recorded rules then run in reverse to give the backward pass.
class Lowering {
 public:
  Lowering(const Model& model, Layout layout, Gradients gradients);
  Program run() &&;

  [[nodiscard]] bool training() const { return model_.mode == Mode::train; }
  [[nodiscard]] Layout layout() const { return program_.layout; }
  /// How the model stores activations and weights.
  [[nodiscard]] DType dtype() const;
  /// `attributes`, with what the model's precision allows a convolution or matrix product.
  [[nodiscard]] Attributes with_precision(Attributes attributes) const;
  [[nodiscard]] TensorType type(TensorId tensor) const { return program_.tensors[tensor].type; }

  TensorId tensor(TensorType type);
  /// The same memory seen as another type. Gradients do not pass through; see reshape() for one they do.
  TensorId view(TensorId base, TensorType type);
  /// The current node's learned tensor of this name, such as "weight".
  TensorId parameter(const std::string& name, const TensorType& type, Range range);
  /// A tensor of the current node that is given but not learned.
  TensorId source(const std::string& name, const TensorType& type, Source::Use use, Range range);
  void result(const std::string& name, TensorId tensor);

  /// One step of several primitives. Whatever one of them hands to another stays inside the step.
  void emit(const std::vector<Primitive>& primitives);
  /// One step of one primitive. Returns its output.
  TensorId emit(std::string_view primitive, TensorIds inputs, TensorType output, Attributes attributes = {});

  [[nodiscard]] bool needs_gradient(TensorId tensor) const { return flows_[tensor].needed; }
  /// Records how `input`'s gradient follows from `output`'s.
  void differentiate(TensorId output, TensorId input, std::function<TensorId(TensorId)> rule);
  /// The same for a rule that gives the gradients of several inputs at once.
  void differentiate(TensorId output, const TensorIds& inputs, std::function<TensorIds(TensorId)> rule);

 private:
  struct Flow {
    bool needed = false;
    bool is_parameter = false;
    std::optional<TensorId> gradient;
  };
  struct Rule {
    size_t node;
    TensorId output;
    TensorIds inputs;
    std::function<TensorIds(TensorId)> apply;
  };

  TensorId add_source(std::string name, TensorType type, Source::Use use, Range range);
  void lower_node(const Node& node);
  void run_backward();
  void accumulate(TensorId tensor, TensorId gradient);

  const Model& model_;
  Gradients gradients_;
  Program program_;
  size_t node_ = 0;
  Pass pass_ = Pass::forward;
  std::vector<Flow> flows_;
  std::vector<Rule> rules_;
  std::unordered_map<std::string, TensorId> parameters_;
  std::unordered_map<std::string, size_t> problem_numbers_;
};

}  // namespace opcost
