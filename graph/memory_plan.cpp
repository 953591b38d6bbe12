#include "graph/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "graph/error.hpp"

namespace opcost {
namespace {

/// Best-fit allocation of offsets, growing at the end.
class Heap {
 public:
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const int64_t offset = fit->second;
      const int64_t spare = remove(by_offset_.find(offset)) - bytes;
      if (spare > 0) give_back(offset + bytes, spare);
      return offset;
    }
    const int64_t offset = end_ - remove_ending_at(end_);
    if (__builtin_add_overflow(offset, bytes, &end_)) reject("the model needs more than 2^63 bytes");
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) bytes += remove(next);
    const int64_t before = remove_ending_at(offset);
    by_offset_[offset - before] = bytes + before;
    by_size_.emplace(bytes + before, offset - before);
  }

  [[nodiscard]] int64_t end() const { return end_; }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  int64_t remove(Gaps::iterator gap) {
    const int64_t bytes = gap->second;
    by_size_.erase({bytes, gap->first});
    by_offset_.erase(gap);
    return bytes;
  }

  int64_t remove_ending_at(int64_t offset) {
    auto gap = by_offset_.lower_bound(offset);
    if (gap == by_offset_.begin()) return 0;
    --gap;
    return gap->first + gap->second == offset ? remove(gap) : 0;
  }

  Gaps by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

/// The tensors that must be in memory while a step runs.
TensorIds needed_by(const Program& program, const Step& step) {
  TensorIds tensors;
  const std::vector<Role>& roles = program.problems[step.problem].problem.roles;
  for (size_t i = 0; i < roles.size(); ++i) {
    if (roles[i] != Role::internal) tensors.push_back(step.arguments[i]);
  }
  for (const Substitute& pair : step.comparisons) tensors.insert(tensors.end(), {pair.original, pair.tensor});
  return tensors;
}

}  // namespace

MemoryPlan plan_memory(const Program& program) {
  constexpr size_t kKept = SIZE_MAX;
  const auto storage = [&](TensorId tensor) { return program.tensors[tensor].storage; };
  const auto bytes = [&](TensorId tensor) { return aligned(program.tensors[tensor].type.bytes()); };

  std::vector<size_t> last_use(program.tensors.size());
  for (size_t step = 0; step < program.steps.size(); ++step) {
    for (const TensorId tensor : needed_by(program, program.steps[step])) last_use[storage(tensor)] = step;
  }
  for (const Result& result : program.results) last_use[storage(result.tensor)] = kKept;

  Heap heap;
  std::set<TensorId> placed;
  std::vector<int64_t> offsets(program.tensors.size());
  TensorIds lasting;
  for (const Source& source : program.sources) lasting.push_back(source.tensor);
  for (const Step& step : program.setup) lasting.append_range(program.with_role(step, Role::output));
  for (const TensorId tensor : lasting) {
    // Several sources may be views of one block.
    const TensorId owner = storage(tensor);
    if (placed.insert(owner).second) offsets[owner] = heap.take(bytes(owner));
    last_use[owner] = kKept;
  }
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    for (const TensorId output : program.with_role(step, Role::output)) {
      const TensorId owner = storage(output);
      if (placed.insert(owner).second) offsets[owner] = heap.take(bytes(owner));
    }
    for (const TensorId tensor : needed_by(program, step)) {
      const TensorId owner = storage(tensor);
      if (last_use[owner] != index) continue;
      heap.give_back(offsets[owner], bytes(owner));
      last_use[owner] = kKept;  // A step may name one storage twice.
    }
  }
  for (TensorId tensor = 0; tensor < offsets.size(); ++tensor)
    offsets[tensor] = offsets[storage(tensor)] + program.tensors[tensor].offset_bytes;
  return {std::move(offsets), heap.end()};
}

std::vector<std::pair<std::string, int64_t>> itemize_memory(const Program& program) {
  std::set<TensorId> counted;
  const auto bytes = [&](TensorId tensor) {
    const TensorId owner = program.tensors[tensor].storage;
    return counted.insert(owner).second ? aligned(program.tensors[owner].type.bytes()) : 0;
  };
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  for (const Source& source : program.sources) {
    if (!source.is_weight()) continue;
    weights += bytes(source.tensor);
    gradients += source.gradient ? bytes(*source.gradient) : 0;
  }
  for (const Step& step : program.setup) {
    for (const TensorId output : program.with_role(step, Role::output))
      (step.pass == Pass::update ? optimizer : weights) += bytes(output);
  }
  return {{"weights", weights},
          {"gradients", gradients},
          {"optimizer", optimizer},
          {"activations", plan_memory(program).bytes - weights - gradients - optimizer}};
}

}  // namespace opcost
