#include <algorithm>
#include <map>
#include <set>

#include "graph/alternatives/alternatives.hpp"
#include "graph/alternatives/uses.hpp"

namespace opcost {
namespace {

/// Lays the program's steps out anew, with each alternative after the last step that it covers.
void interleave(Program& program, const std::vector<size_t>& chosen, bool keeps_covered) {
  std::vector<const Alternative*> covering(program.steps.size());
  for (const size_t index : chosen) {
    for (const size_t step : program.alternatives[index].covers)
      covering[step] = &program.alternatives[index];
  }
  std::vector<Step> steps;
  std::set<TensorId> made;
  const auto is_new = [&](const Step& step) {
    return made.insert(program.with_role(step, Role::output)[0]).second;
  };
  for (size_t index = 0; index < covering.size(); ++index) {
    const Alternative* alternative = covering[index];
    if (alternative == nullptr || keeps_covered) steps.push_back(std::move(program.steps[index]));
    if (alternative == nullptr || alternative->covers.back() != index) continue;
    std::ranges::copy_if(alternative->setup, std::back_inserter(program.setup), is_new);
    std::ranges::copy_if(alternative->steps, std::back_inserter(steps), is_new);
  }
  program.steps = std::move(steps);
  program.alternatives.clear();
}

/// Moves each original, with all views of it, to its substitute's place.
void place(Program& program, const std::vector<Substitute>& placements) {
  std::map<TensorId, Tensor> places;
  for (const auto& [original, tensor] : placements) places[original] = program.tensors[tensor];
  for (Tensor& tensor : program.tensors) {
    const auto found = places.find(tensor.storage);
    if (found == places.end()) continue;
    tensor.storage = found->second.storage;
    tensor.offset_bytes += found->second.offset_bytes;
  }
}

void drop_unread_conversions(Program& program) {
  const Uses uses(program);
  std::erase_if(program.steps, [&](const Step& step) {
    return step.arguments.size() == 2 && uses.readers(step.arguments[1]).empty() &&
           is_conversion(program, program.primitives_of(step)[0]);
  });
}

/// Has an alternative write to tensors of its own in place of those that the covered steps write.
std::vector<Substitute> shadow_outputs(Program& program, const Uses& uses, Alternative& alternative) {
  std::map<TensorId, TensorId> shadows;
  for (Step& step : alternative.steps) {
    const std::vector<Role>& roles = program.problems[step.problem].problem.roles;
    for (size_t i = 0; i < roles.size(); ++i) {
      const Tensor tensor = program.tensors[step.arguments[i]];
      if (roles[i] == Role::output && uses.writer(tensor.storage) && !shadows.contains(tensor.storage))
        shadows[tensor.storage] = program.add_tensor(program.tensors[tensor.storage].type);
      if (!shadows.contains(tensor.storage)) continue;
      step.arguments[i] = program.add_view(shadows[tensor.storage], tensor.type,
                                           tensor.offset_bytes / size_of(tensor.type.dtype));
    }
  }
  std::vector<Substitute> pairs;
  for (const auto& [original, tensor] : shadows) pairs.push_back({original, tensor});
  return pairs;
}

}  // namespace

void take(Program& program, const std::vector<size_t>& chosen) {
  std::vector<Substitute> placements;
  for (const size_t index : chosen) placements.append_range(program.alternatives[index].placements);
  place(program, placements);
  interleave(program, chosen, false);
  if (!chosen.empty()) drop_unread_conversions(program);
}

void take_for_check(Program& program, const std::vector<size_t>& chosen) {
  const Uses uses(program);
  std::vector<Substitute> weights;
  for (const size_t index : chosen) {
    Alternative& alternative = program.alternatives[index];
    std::vector<Substitute> comparisons = shadow_outputs(program, uses, alternative);
    for (const Substitute& placement : alternative.placements)
      (uses.writer(placement.original) ? comparisons : weights).push_back(placement);
    alternative.steps.back().comparisons = std::move(comparisons);
  }
  place(program, weights);
  interleave(program, chosen, true);
}

}  // namespace opcost
