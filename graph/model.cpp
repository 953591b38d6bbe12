#include "graph/model.hpp"

#include <algorithm>

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/depth_first_search.hpp>

#include "graph/error.hpp"
#include "graph/operator.hpp"

namespace opcost {
namespace {

/// Edges point from a node to what it reads, so a depth-first search finishes producers first.
using Reads = boost::compressed_sparse_row_graph<boost::directedS>;

class OrderVisitor : public boost::default_dfs_visitor {
 public:
  OrderVisitor(const Model& model, std::vector<size_t>& order) : model_(&model), order_(&order) {}

  void discover_vertex(size_t node, const Reads& /*graph*/) { path_.push_back(node); }

  void finish_vertex(size_t node, const Reads& /*graph*/) {
    path_.pop_back();
    order_->push_back(node);
  }

  void back_edge(Reads::edge_descriptor edge, const Reads& graph) const {
    constexpr size_t kMostListed = 12;
    const size_t start = boost::target(edge, graph);
    Names cycle;
    for (auto node = std::ranges::find(path_, start); node != path_.end(); ++node) {
      cycle.push_back(model_->nodes[*node].name);
    }
    if (cycle.size() > kMostListed) {
      cycle.resize(kMostListed);
      cycle.back() = "...";
    }
    const Node& node = model_->nodes[start];
    throw Error(Exit::bad_input, fmt::format("a cycle: {} reads {}", fmt::join(cycle, " reads "), node.name),
                {model_->file, node.line, node.name});
  }

 private:
  const Model* model_;
  std::vector<size_t>* order_;
  std::vector<size_t> path_;
};

/// The nodes that nobody reads, without inputs of the model.
std::vector<size_t> unread_nodes(const Model& model) {
  std::vector<bool> read(model.nodes.size());
  for (const Node& node : model.nodes) {
    for (const Edge& input : node.inputs) read[input.node] = true;
  }
  std::vector<size_t> unread = all_axes(read.size());
  std::erase_if(unread, [&](size_t node) { return read[node] || model.nodes[node].op == nullptr; });
  return unread;
}

/// Where the search starts, in an order that owes nothing to that of the file.
std::vector<size_t> roots_of(const Model& model, std::vector<size_t> unread) {
  std::vector<size_t> roots = all_axes(model.nodes.size());
  std::erase_if(roots, [&](size_t node) { return model.nodes[node].op != nullptr; });
  for (const Output& output : model.outputs) roots.push_back(output.edge.node);
  std::ranges::sort(unread, {}, [&](size_t node) -> const std::string& { return model.nodes[node].name; });
  roots.append_range(unread);
  // Any that those do not lead to are in a cycle or behind one.
  for (size_t node = 0; node < model.nodes.size(); ++node) roots.push_back(node);
  return roots;
}

}  // namespace

const Value& Node::attribute(std::string_view attribute_name) const {
  return attributes.at(std::ranges::find(op->attributes, attribute_name, &AttributeSpec::name) -
                       op->attributes.begin());
}

bool Node::has(std::string_view attribute_name) const {
  const Value& value = attribute(attribute_name);
  return value.children || !value.text.empty();
}

size_t Node::output_count() const {
  return op->outputs.empty() ? std::max<size_t>(1, attribute("sizes").items().size()) : op->outputs.size();
}

std::vector<Output> Node::main_outputs(size_t index) const {
  if (!op->outputs.empty()) return {{name, {index}}};
  std::vector<Output> all;
  for (size_t output = 0; output < output_count(); ++output)
    all.push_back({fmt::format("{}.{}", name, output), {index, output}});
  return all;
}

Names Model::files(Names others) const {
  others.push_back(file);
  others.append_range(data_files);
  return others;
}

void require_costed(const Model& model) {
  if (model.uncosted.empty()) return;
  throw Error(Exit::bad_input, fmt::format("opcost cannot cost {}", fmt::join(model.uncosted, "; ")),
              {.file = model.file});
}

void order_nodes(Model& model) {
  if (model.nodes.empty()) return;
  std::vector<std::pair<size_t, size_t>> edges;
  for (size_t node = 0; node < model.nodes.size(); ++node) {
    for (const Edge& input : model.nodes[node].inputs) edges.emplace_back(node, input.node);
  }
  const Reads reads(boost::edges_are_sorted, edges.begin(), edges.end(), model.nodes.size());
  std::vector<size_t> order;
  std::vector<boost::default_color_type> colours(model.nodes.size(), boost::white_color);
  const std::vector<size_t> unread = unread_nodes(model);
  for (const size_t root : roots_of(model, unread)) {
    if (colours[root] == boost::white_color)
      boost::depth_first_visit(reads, root, OrderVisitor(model, order), colours.data());
  }
  if (model.outputs.empty()) {
    for (const size_t node : unread) model.outputs.append_range(model.nodes[node].main_outputs(node));
  }

  std::vector<size_t> position(order.size());
  for (size_t i = 0; i < order.size(); ++i) position[order[i]] = i;
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (const size_t old : order) {
    Node& node = nodes.emplace_back(std::move(model.nodes[old]));
    for (Edge& input : node.inputs) input.node = position[input.node];
    if (node.weight_owner) node.weight_owner = position[*node.weight_owner];
  }
  model.nodes = std::move(nodes);
  for (Output& output : model.outputs) output.edge.node = position[output.edge.node];
}

}  // namespace opcost
