#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/model.hpp"
#include "graph/sizes.hpp"

namespace opcost {

class Lowering;

/// For `concat`, whose kernel takes each piece as a parameter and has room for about 500.
constexpr size_t kMostJoined = 256;

struct AttributeSpec {
  std::string name;
  std::optional<std::string> fallback;  ///< None makes it required; "" lets the operator decide.
  Names words;                          ///< What it may be besides numbers.
};

/// An attribute that is true or false.
AttributeSpec flag(std::string name, bool fallback);

/// What a model file can name. Lowering an operator to primitives is also its shape rule and gradient rule.
struct Operator {
  std::string name;
  TensorIds (*lower)(Lowering& lowering, const Node& node, const TensorIds& inputs);
  std::vector<AttributeSpec> attributes;
  bool has_weight = false;
  size_t least_inputs = 1;
  size_t most_inputs = 1;
  Names outputs = {"output"};         ///< Empty if it has one for each of its `sizes`.
  std::optional<size_t> index_input;  ///< The input that holds integers.
  bool any_dtype = false;             ///< It only moves or converts elements, so integers will do.
  bool moves_axes = false;            ///< An axis of its input may be another of its output.
};

const std::vector<Operator>& operators();
const Operator& operator_named(const Value& name);

/// The keys that a node of this operator may have, with `others` that its context allows.
Names node_keys(const Operator& op, const Names& others);
/// A node with its attributes read, and neither name nor inputs yet.
Node read_node(const Operator& op, const Fields& fields, const Sizes& sizes, size_t input_count);

// The families, each in its file under ops/.
std::vector<Operator> attention_operators();
std::vector<Operator> convolution_operators();
std::vector<Operator> matrix_operators();
std::vector<Operator> norm_operators();
std::vector<Operator> pointwise_operators();
std::vector<Operator> pool_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> resample_operators();
std::vector<Operator> shape_operators();

}  // namespace opcost
