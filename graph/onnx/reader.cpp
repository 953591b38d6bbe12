// Walks an ONNX graph, through its functions and constant branches, and has each node translated.

#include "graph/onnx/reader.hpp"

#include <algorithm>

#include "graph/expansion.hpp"
#include "graph/onnx/assemble.hpp"
#include "graph/onnx/call.hpp"
#include "graph/onnx/inputs.hpp"
#include "graph/onnx/patterns.hpp"

namespace opcost::onnx {
namespace {

bool has_kernels(Element type) {
  return (is_real(type) && type != Element::fp64) || type == Element::boolean || type == Element::uint8 ||
         is_whole(type);
}

/// The floating type that most weights have, or else most inputs.
std::optional<Precision> precision_of(const Graph& graph) {
  std::map<Element, std::pair<double, int>> counts;
  const auto count = [&](const StoredTensor& tensor) {
    counts[tensor.type].first += static_cast<double>(count_of(tensor.shape) - 1);
  };
  std::ranges::for_each(graph.initializers, count);
  for (const FileNode& node : graph.nodes) {
    if (node.type == "Constant" && !node.attributes.empty() && node.attributes[0].tensor)
      count(*node.attributes[0].tensor);
  }
  for (const Port& input : graph.inputs) ++counts[input.type].second;
  std::erase_if(counts, [](const auto& entry) { return !is_real(entry.first) || !has_kernels(entry.first); });
  if (counts.empty()) return std::nullopt;
  const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return parse_enum<Precision>("type", element_name(most->first));
}

/// How many nodes a graph has with its functions inlined. Each function is counted once, so that a file which
/// stands for too many is refused at once. Branches are left to be counted as they are taken.
double inlined_nodes(const File& file, const Graph& graph, std::map<const Graph*, double>& known,
                     size_t depth) {
  if (const auto [count, is_new] = known.try_emplace(&graph); !is_new || depth > kMaxNesting)
    return count->second;
  auto count = static_cast<double>(graph.nodes.size());
  for (const FileNode& node : graph.nodes) {
    const auto function = file.functions.find(node.type);
    if (function != file.functions.end() && find_translation(node.type) == nullptr)
      count += inlined_nodes(file, function->second, known, depth + 1);
  }
  return known[&graph] = count;
}

class Translator {
 public:
  explicit Translator(Draft& draft) : draft_(draft) {}

  /// Rejects a graph of which some shapes cannot be known, and lists all that cannot be costed.
  void translate(const Overrides& overrides, std::map<std::string, int64_t>& dims) {
    const Graph& graph = draft_.file.graph;
    std::map<const Graph*, double> counts;
    Budget(nodes_).spend(inlined_nodes(draft_.file, graph, counts, 0));
    Scope scope;
    scope.terms.reserve(graph.nodes.size() + graph.initializers.size());
    add_initializers(graph, scope);
    add_inputs(graph, scope, overrides, dims);
    const Terms outputs = run(graph, scope);
    if (std::ranges::contains(outputs, &unknown_)) {
      unsupported_.merge(gaps_in(draft_));
      require_costed({.uncosted = describe(unsupported_)});
    }
    std::unordered_set<std::string_view> seen;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) reject("an output has no name");
      if (seen.insert(graph.outputs[i].name).second)
        draft_.outputs.emplace_back(graph.outputs[i].name, outputs[i]);
    }
  }

 private:
  struct Scope {
    std::unordered_map<std::string_view, Term*> terms;
    std::map<std::string_view, const Attribute*> attributes;  ///< Of the call of a function.
  };

  void add_initializers(const Graph& graph, Scope& scope) {
    for (const StoredTensor& tensor : graph.initializers)
      scope.terms[tensor.name] = stored_constant(draft_, tensor, true);
  }

  void add_inputs(const Graph& graph, Scope& scope, const Overrides& overrides,
                  std::map<std::string, int64_t>& dims) {
    std::vector<const Port*> inputs;
    for (const Port& input : graph.inputs) {
      if (input.name.empty()) reject("an input has no name");
      if (scope.terms.emplace(input.name, nullptr).second) inputs.push_back(&input);
    }
    const std::vector<Shape> shapes = input_shapes(inputs, overrides, dims);
    const auto weights = weight_inputs(graph, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& input = *inputs[i];
      Term*& term = scope.terms[input.name];
      draft_.node_name = input.name;
      if (count_of(shapes[i]) == 0 && i == 0)
        reject("the input '{}' is empty: {}", input.name, to_string(shapes[i]));
      if (weights.contains(input.name) || count_of(shapes[i]) == 0) {
        term = stored_constant(
            draft_, draft_.absent.emplace_back(StoredTensor{input.name, input.type, shapes[i]}), true);
      } else {
        // A model's inputs have at least one axis.
        term = reshape(draft_,
                       draft_.add_input(input.name, input.type, shapes[i].empty() ? Shape{1} : shapes[i]),
                       shapes[i]);
      }
    }
  }

  static Term* term_named(const Scope& scope, std::string_view name) {
    if (name.empty()) return nullptr;
    const auto found = scope.terms.find(name);
    if (found == scope.terms.end()) reject("nothing gives the tensor '{}' before it is read", name);
    return found->second;
  }

  /// Returns the graph's outputs.
  Terms run(const Graph& graph, Scope& scope) {
    if (++depth_ > kMaxNesting)
      reject("functions and branches nest past the limit of {} levels", kMaxNesting);
    for (const FileNode& node : graph.nodes) {
      nodes_.spend();
      try {
        run_node(node, scope);
      } catch (Error& error) {
        error.locate({.node = std::string(node.name)});
        throw;
      }
    }
    --depth_;
    Terms outputs;
    for (const Port& output : graph.outputs) outputs.push_back(term_named(scope, output.name));
    return outputs;
  }

  void run_node(const FileNode& node, Scope& scope) {
    Terms inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string_view name : node.inputs) inputs.push_back(term_named(scope, name));
    std::vector<const Attribute*> attributes;
    attributes.reserve(node.attributes.size());
    for (const Attribute& attribute : node.attributes)
      attributes.push_back(attribute.reference.empty() ? &attribute : scope.attributes[attribute.reference]);
    Terms outputs;
    try {
      outputs = outputs_of(node, inputs, attributes, scope);
    } catch (const Unsupported& unsupported) {
      unsupported_[node.type + (unsupported.how.empty() ? "" : " ") + unsupported.how].push_back(node.name);
      outputs = unknown_outputs(node);
    }
    outputs.resize(node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (outputs[i] == nullptr) reject("{} has no output {}", node.type, i);
      scope.terms[node.outputs[i]] = outputs[i];
    }
  }

  Terms unknown_outputs(const FileNode& node) {
    Terms outputs(node.outputs.size(), &unknown_);
    return outputs;
  }

  Terms outputs_of(const FileNode& node, const Terms& inputs, const std::vector<const Attribute*>& attributes,
                   Scope& scope) {
    const Translation* translation = find_translation(node.type);
    if (translation == nullptr && node.type != "If") return call_function(node, inputs, attributes);
    if (std::ranges::contains(inputs, &unknown_)) return unknown_outputs(node);
    Call call(draft_, node, inputs, attributes);
    if (translation == nullptr) return take_branch(call, scope);

    draft_.node_name = node.name;
    draft_.gaps.clear();
    Terms outputs = translation->translate(call);
    for (const std::string& name : call.unread_attributes())
      call.lack(fmt::format("with the attribute '{}'", name));
    for (const Term* input : inputs) {
      if (input != nullptr && input->constant == nullptr && !has_kernels(input->type))
        call.lack("on " + element_name(input->type));
    }
    const std::string how = fmt::to_string(fmt::join(draft_.gaps, ", "));
    for (Term*& output : outputs) {
      if (how.empty() || output == nullptr || (output->constant != nullptr && !is_real(output->type)))
        continue;
      output = draft_.alias(output);
      output->node->gap = fmt::format("{} {}", node.type, how);
    }
    return outputs;
  }

  Terms call_function(const FileNode& node, const Terms& inputs,
                      const std::vector<const Attribute*>& attributes) {
    const auto found = draft_.file.functions.find(node.type);
    if (found == draft_.file.functions.end()) throw Unsupported{};
    const Graph& body = found->second;
    Scope inside;
    for (size_t i = 0; i < body.inputs.size(); ++i)
      inside.terms[body.inputs[i].name] = i < inputs.size() ? inputs[i] : nullptr;
    for (const Attribute& fallback : body.defaults) inside.attributes[fallback.name] = &fallback;
    for (size_t i = 0; i < attributes.size(); ++i) {
      if (attributes[i] != nullptr) inside.attributes[node.attributes[i].name] = attributes[i];
    }
    return run(body, inside);
  }

  Terms take_branch(Call& call, Scope& scope) {
    const Attribute* branch = call.attribute(call.number("cond", {}, 0) != 0 ? "then_branch" : "else_branch");
    if (branch == nullptr || !branch->graph) reject("If lacks a branch");
    add_initializers(*branch->graph, scope);
    return run(*branch->graph, scope);
  }

  Draft& draft_;
  Term unknown_;  ///< Any tensor after an operator that is not understood.
  Gaps unsupported_;
  size_t depth_ = 0;
  Budget nodes_{kMaxNodes, "nodes"};
};

Model read(const std::filesystem::path& file, const Overrides& overrides) {
  const auto draft = std::make_shared<Draft>(file);
  Model model{.name = file.stem().string(),
              .file = file.string(),
              .stated_precision = overrides.precision ? overrides.precision : precision_of(draft->file.graph),
              .mode = overrides.mode.value_or(Mode::infer),
              .layout = overrides.layout,
              .data_files = draft->file.data_files()};
  Translator(*draft).translate(overrides, model.dims);
  draft->prune();
  recognize_patterns(*draft);
  assemble(draft, model);
  model.notes.assign(draft->notes.begin(), draft->notes.end());
  if (model.mode == Mode::train) {
    model.notes.emplace_back(
        "Training covers the graph as exported. An export for inference has usually lost its dropout and "
        "folded its batch norms away.");
  }
  return model;
}

}  // namespace

Model read_model(const std::filesystem::path& file, const Overrides& overrides) {
  return located({.file = file.string()}, [&] {
    try {
      return read(file, overrides);
    } catch (const Unsupported& unsupported) {
      reject("opcost cannot cost a model {}", unsupported.how);
    }
  });
}

}  // namespace opcost::onnx
