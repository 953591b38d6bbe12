#include "graph/program.hpp"

#include <algorithm>
#include <bit>

#include <boost/container_hash/hash.hpp>

namespace opcost {
namespace {

size_t hash_of(const Problem& problem) {
  size_t hash = 0;
  for (const TensorType& type : problem.tensors) {
    boost::hash_combine(hash, type.dtype);
    boost::hash_combine(hash, type.shape);
    boost::hash_combine(hash, type.strides);
  }
  for (const Primitive& primitive : problem.primitives) {
    boost::hash_combine(hash, primitive.info);
    boost::hash_combine(hash, primitive.inputs);
    for (const auto& [name, values] : primitive.attributes) {
      for (const double value : values) boost::hash_combine(hash, std::bit_cast<uint64_t>(value));
    }
  }
  return hash;
}

/// Most steps repeat a problem, and comparing one takes a fraction of the time that writing its key does.
size_t number_of(Problem problem, Program& program) {
  const size_t hash = hash_of(problem);
  const auto [first, last] = program.problems_by_hash.equal_range(hash);
  for (const auto& [_, number] : std::ranges::subrange(first, last)) {
    if (program.problems[number].problem == problem) return number;
  }
  program.problems.push_back({to_key(problem), std::move(problem)});
  return program.problems_by_hash.emplace(hash, program.problems.size() - 1)->second;
}

}  // namespace

std::vector<size_t> Step::nodes() const {
  std::vector<size_t> all = fused_nodes;
  all.insert(std::ranges::lower_bound(all, node), node);
  return all;
}

TensorId Program::add_tensor(TensorType type) {
  tensors.push_back({std::move(type), tensors.size()});
  return tensors.size() - 1;
}

TensorId Program::add_view(TensorId base, TensorType type, int64_t offset) {
  const Tensor& whole = tensors[base];
  Tensor view{std::move(type), whole.storage, whole.offset_bytes + offset * size_of(whole.type.dtype)};
  tensors.push_back(std::move(view));
  return tensors.size() - 1;
}

Step Program::make_step(std::vector<Primitive> primitives, const TensorIds& kept) {
  Problem problem{.primitives = std::move(primitives)};
  size_t most = 0;
  for (const Primitive& primitive : problem.primitives)
    most += primitive.inputs.size() + primitive.outputs.size();
  problem.tensors.reserve(most);
  problem.roles.reserve(most);
  TensorIds arguments;
  arguments.reserve(most);
  const auto renumber = [&](TensorId& tensor, Role role) {
    const TensorId local = std::ranges::find(arguments, tensor) - arguments.begin();
    if (local == arguments.size()) {
      arguments.push_back(tensor);
      problem.add(tensors[tensor].type, role);
    } else if (problem.roles[local] == Role::output && !std::ranges::contains(kept, tensor)) {
      problem.roles[local] = Role::internal;
    }
    tensor = local;
  };
  for (Primitive& primitive : problem.primitives) {
    for (TensorId& input : primitive.inputs) renumber(input, Role::input);
    for (TensorId& output : primitive.outputs) renumber(output, Role::output);
  }
  join_axes(problem);
  return {.problem = number_of(std::move(problem), *this), .arguments = std::move(arguments)};
}

std::vector<Primitive> Program::primitives_of(const Step& step) const {
  std::vector<Primitive> primitives = problems[step.problem].problem.primitives;
  for (Primitive& primitive : primitives) {
    for (TensorId& input : primitive.inputs) input = step.arguments[input];
    for (TensorId& output : primitive.outputs) output = step.arguments[output];
  }
  return primitives;
}

TensorIds Program::with_role(const Step& step, Role role) const {
  TensorIds found = problems[step.problem].problem.with_role(role);
  for (TensorId& tensor : found) tensor = step.arguments[tensor];
  return found;
}

const Shape& Program::shape_of(Edge edge) const {
  return tensors[node_outputs[edge.node][edge.output]].type.shape;
}

std::vector<double> Program::node_flops() const {
  std::vector<double> each;
  for (const KeyedProblem& keyed : problems) each.push_back(keyed.problem.flops());
  std::vector<double> flops(node_outputs.size());
  for (const Step& step : steps) {
    if (step.pass == Pass::forward) flops[step.node] += each[step.problem];
  }
  return flops;
}

std::vector<size_t> Program::used_problems() const {
  std::vector<bool> is_used(problems.size());
  for (const Step& step : setup) is_used[step.problem] = true;
  for (const Step& step : steps) is_used[step.problem] = true;
  std::vector<size_t> used;
  for (size_t problem = 0; problem < is_used.size(); ++problem) {
    if (is_used[problem]) used.push_back(problem);
  }
  return used;
}

}  // namespace opcost
