// Turns a model file's document into a flat graph: sizes worked out, blocks expanded, names connected.

#include <algorithm>
#include <set>
#include <unordered_set>

#include "graph/blocks.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/onnx/signature.hpp"
#include "graph/overrides.hpp"
#include "graph/wiring.hpp"

namespace opcost {
namespace {

constexpr uintmax_t kMaxFileBytes = 64 << 20;

using Wires = Wiring::Wires;

/// Where a list of nodes stands: at the top of the file, or in one use of a block.
struct Context {
  Wiring::Scope scope;
  std::string prefix;
  const Sizes& sizes;
};

Overrides with_implied_dims(Overrides overrides, const Value& inputs) {
  for (const Value& input : inputs.entries()) {
    const auto given = overrides.inputs.find(input.key);
    const Value* shape = input.is_map() ? input.find("shape") : &input;
    if (given == overrides.inputs.end() || shape == nullptr ||
        shape->one_or_many().size() != given->second.size())
      continue;
    auto size = given->second.begin();
    for (const Value& written : shape->one_or_many()) {
      const int64_t wanted = *size++;
      if (parse_number<double>(written.text) || written.text.find_first_of("+-*/() ") != std::string::npos)
        continue;
      imply_dim(overrides.dims, written.text, wanted);
    }
  }
  return overrides;
}

class Reader {
 public:
  Reader(const std::string& file, Overrides overrides) : overrides_(std::move(overrides)) {
    model_.file = file;
    model_.name = std::filesystem::path(file).stem().string();
  }

  Model read(const Value& document) && {
    if (!document.is_map()) reject_at(document.line, "a model file must be a map with 'inputs' and 'nodes'");
    const Fields fields(document,
                        {"name", "dtype", "mode", "layout", "dims", "inputs", "blocks", "nodes", "outputs"});
    read_settings(fields);
    overrides_ = with_implied_dims(overrides_, fields.at("inputs"));
    read_dims(fields.find("dims"));
    blocks_ = Blocks(fields.find("blocks"));
    const Context top{wiring_.add_scope(), "", dims_};
    const Wiring::Wire first_input = read_inputs(fields.at("inputs"), top.scope);
    blocks_.check_expansion(fields.at("nodes"), dims_, model_.nodes.size());
    read_nodes(fields.at("nodes"), top, {first_input});
    connect();
    if (const Value* outputs = fields.find("outputs")) read_outputs(*outputs, top.scope);
    order_nodes(model_);
    if (model_.outputs.empty()) reject_at(fields.at("nodes").line, "the model has no nodes");
    return std::move(model_);
  }

 private:
  /// A node's references, until they can be followed.
  struct Pending {
    Wires inputs;
    std::optional<Wiring::Wire> weight;
  };

  void read_settings(const Fields& fields) {
    if (const Value* name = fields.find("name")) model_.name = name->word();
    model_.stated_precision = fields.choice<Precision>("dtype");
    model_.layout = fields.choice<Layout>("layout");
    model_.mode = overrides_.mode.value_or(fields.choice<Mode>("mode").value_or(Mode::train));
    if (overrides_.precision) model_.stated_precision = overrides_.precision;
    if (overrides_.layout) model_.layout = overrides_.layout;
  }

  void read_dims(const Value* dims) {
    for (const Value& dim : dims == nullptr ? std::vector<Value>{} : dims->entries()) {
      const auto given = overrides_.dims.find(dim.key);
      const int64_t size = given == overrides_.dims.end() ? dims_.numbers(dim).integer(0) : given->second;
      model_.dims[dim.key] = size;
      dims_.define(dim.key, Value::scalar(std::to_string(size), dim.key));
    }
    require_known("--dim", "size", overrides_.dims, keys_of(model_.dims));
  }

  /// Returns the first input, which the first node reads unless it says otherwise.
  Wiring::Wire read_inputs(const Value& inputs, Wiring::Scope scope) {
    if (inputs.entries().empty()) inputs.expected("a map with at least one input");
    for (const Value& input : inputs.entries()) {
      Node node{.name = input.key, .line = input.line};
      Value shape = input;
      if (input.is_map()) {
        const Fields fields(input, {"shape", "dtype", "layout", "requires_grad"});
        node.layout = fields.choice<Layout>("layout");
        shape = fields.at("shape");
        if (const Value* dtype = fields.find("dtype")) {
          const Names number_types(kNames<DType>.begin(), kNames<DType>.end() - 1);
          node.dtype = static_cast<DType>(choose("dtype", dtype->word(), number_types, dtype->line));
        }
        node.requires_grad = fields.find("requires_grad") != nullptr && fields.at("requires_grad").boolean();
      }
      const std::span sizes = shape.one_or_many();
      if (const auto batch = std::ranges::find(sizes, "batch", &Value::text); batch != sizes.end())
        node.batch_axis = batch - sizes.begin();
      const auto given = overrides_.inputs.find(input.key);
      node.shape = given == overrides_.inputs.end() ? dims_.numbers(shape).shape() : given->second;
      wiring_.define(scope, Value::scalar(input.key, "name", input.line), {wiring_.to_edge({add(node, {})})});
    }
    require_known("--input", "input", overrides_.inputs, names_in(model_.nodes));
    return wiring_.to_edge({0});
  }

  void read_outputs(const Value& outputs, Wiring::Scope scope) {
    std::set<std::string> seen;
    for (const Value& output : outputs.one_or_many()) {
      if (!seen.insert(output.word()).second)
        reject_at(output.line, "output '{}' is listed twice", output.text);
      model_.outputs.push_back({output.text, wiring_.follow(wiring_.to_name(scope, output))});
    }
  }

  /// Returns the outputs of the last entry.
  Wires read_nodes(const Value& list, const Context& context, Wires previous) {
    for (const Entry& entry : blocks_.entries_of(list, context.prefix)) {
      previous = located({.line = entry.written->line, .node = context.prefix + entry.name.text},
                         [&] { return read_entry(entry, context, std::move(previous)); });
    }
    return previous;
  }

  Wires read_entry(const Entry& entry, const Context& context, Wires wires) {
    const Operator* op = entry.op;
    const std::optional<Fields> fields = op == nullptr ? std::nullopt : std::optional(entry.fields());
    // How many of the outputs before it a node takes, when it does not name its inputs.
    const size_t chained = op == nullptr ? entry.block->inputs.size() : std::min<size_t>(1, op->most_inputs);
    if (entry.inputs != nullptr) {
      wires.clear();
      for (const Value& input : entry.inputs->one_or_many())
        wires.push_back(wiring_.to_name(context.scope, input));
    } else {
      wires.resize(std::min(wires.size(), chained));
    }
    const Names& outputs = op == nullptr ? entry.block->output_names : op->outputs;
    const int line = entry.written->line;
    for (int64_t copy = 0, copies = entry.copies(context.sizes); copy < copies; ++copy) {
      const std::string name = entry.name_of_copy(copy);
      if (copy > 0) wires.resize(std::min(wires.size(), chained));
      wires = op == nullptr
                  ? use_block(entry, context, context.prefix + name, wires)
                  : use_operator(*op, *fields, context, {.line = line, .node = context.prefix + name}, wires);
      if (entry.repeat != nullptr)
        wiring_.define(context.scope, Value::scalar(name, "name", line), wires, outputs);
    }
    if (wires.empty()) reject("'inputs' is empty");
    wiring_.define(context.scope, entry.name, wires, outputs);
    return wires;
  }

  Wires use_operator(const Operator& op, const Fields& fields, const Context& context, const Location& where,
                     const Wires& inputs) {
    Node node = read_node(op, fields, context.sizes, inputs.size());
    node.name = where.node;
    node.line = where.line;
    Pending pending{inputs, {}};
    if (const Value* owner = fields.find("weight")) pending.weight = wiring_.to_name(context.scope, *owner);
    const size_t count = node.output_count();
    const size_t index = add(std::move(node), std::move(pending));
    Wires outputs;
    for (size_t output = 0; output < count; ++output) outputs.push_back(wiring_.to_edge({index, output}));
    return outputs;
  }

  Wires use_block(const Entry& entry, const Context& caller, const std::string& name, const Wires& inputs) {
    const Block& block = *entry.block;
    if (inputs.size() != block.inputs.size())
      reject("block '{}' takes {} inputs, but has {}", block.name, block.inputs.size(), inputs.size());
    const Sizes sizes = entry.sizes_inside(caller.sizes, dims_);
    const Context inside{wiring_.add_scope(), name + ".", sizes};
    for (size_t i = 0; i < inputs.size(); ++i) wiring_.define(inside.scope, block.inputs[i], {inputs[i]});
    Wires outputs = read_nodes(block.fields.at("nodes"), inside, inputs);
    if (!block.outputs.empty()) outputs.clear();
    for (const Value& output : block.outputs) outputs.push_back(wiring_.to_name(inside.scope, output));
    return outputs;
  }

  size_t add(Node node, Pending pending) {
    if (!full_names_.insert(node.name).second) reject_at(node.line, "the name '{}' is used twice", node.name);
    model_.nodes.push_back(std::move(node));
    pending_.push_back(std::move(pending));
    return model_.nodes.size() - 1;
  }

  void connect() {
    for (size_t index = 0; index < model_.nodes.size(); ++index) {
      Node& node = model_.nodes[index];
      located({.line = node.line, .node = node.name}, [&] {
        for (const Wiring::Wire wire : pending_[index].inputs) node.inputs.push_back(wiring_.follow(wire));
        if (!pending_[index].weight) return;
        node.weight_owner = wiring_.follow(*pending_[index].weight).node;
        const Node& owner = model_.nodes[*node.weight_owner];
        if (owner.op == nullptr || !owner.op->has_weight || pending_[*node.weight_owner].weight) {
          reject("'{}' has no weight of its own to share", owner.name);
        }
        if (owner.trainable && !node.trainable)
          reject("the weight of '{}' is trainable, so freeze it there", owner.name);
      });
    }
  }

  Overrides overrides_;
  Model model_;
  Sizes dims_;
  Wiring wiring_;
  Blocks blocks_;
  std::vector<Pending> pending_;
  std::unordered_set<std::string> full_names_;
};

}  // namespace

Model parse_model(const std::string& yaml, const std::string& file, const Overrides& overrides) {
  return located({.file = file}, [&] { return Reader(file, overrides).read(parse_yaml(yaml)); });
}

Model load_model(const std::filesystem::path& file, const Overrides& overrides) {
  if (onnx::is_meant_as_onnx(file)) return onnx::read_model(file, overrides);
  return parse_model(read_file(file, kMaxFileBytes), file.string(), overrides);
}

}  // namespace opcost
