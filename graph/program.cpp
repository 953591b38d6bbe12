#include "graph/program.hpp"

#include <set>

namespace opcost {

const Shape& Program::shape_of(Edge edge) const {
  return tensors[node_outputs[edge.node][edge.output]].type.shape;
}

std::vector<double> Program::node_flops() const {
  std::vector<double> flops(node_outputs.size());
  for (const Step& step : steps) {
    if (step.pass == Pass::forward) flops[step.node] += problems[step.problem].problem.flops();
  }
  return flops;
}

std::vector<size_t> Program::used_problems() const {
  std::set<size_t> used;
  for (const Step& step : steps) used.insert(step.problem);
  return {used.begin(), used.end()};
}

}  // namespace opcost
