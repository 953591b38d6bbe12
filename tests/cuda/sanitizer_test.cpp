// For compute-sanitizer: our kernels run in this process and untimed, with an allocation for each tensor.

#include <map>

#include "tests/cuda/gpu.hpp"
#include "tests/cuda/kernel_cases.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/cuda/backend.hpp"
#include "tuner/cuda/harness.hpp"
#include "tuner/cuda/libraries.hpp"
#include "tuner/thread_pool.hpp"

namespace opcost::test {
namespace {

using Plans = std::map<std::string, std::shared_ptr<Plan>>;

std::map<std::string, Problem> all_cases() {
  Names operators = operators_with_neighbours();
  operators.append_range(operators_with_variants());
  for (const std::string& fields : odd_operators(24, seeded(0)))
    operators.push_back(fields + ", dtype: bf16");
  operators.emplace_back(
      "op: attention, inputs: [[2, 3, 70, 40], [2, 3, 45, 40], [2, 3, 45, 40]], mode: infer");
  std::map<std::string, Problem> cases;
  for (const std::string& fields : operators) {
    for (const Program& program : single(fields).programs()) {
      for (const auto& [key, problem] : program.problems) cases.emplace(key, problem);
    }
  }
  for (const auto& [key, problem] : fused_problems()) cases.emplace(key, problem);
  return cases;
}

Plans own_plans(const Chip& chip, const Problem& problem) {
  check(cudaSetDevice(0));
  Plans plans;
  for (const auto& library : own_libraries(chip, problem)) {
    for (const Candidate& candidate : library->list(Reach::suggested)) {
      try {
        plans[candidate.algorithm.text()] = library->build(candidate.algorithm);
      } catch (const Refusal& refusal) {
        EXPECT_STREQ(refusal.what(), "its blocks cannot all run at once");
      }
    }
  }
  return plans;
}

/// The elements of its outputs that a plan leaves poisoned or not finite.
int64_t unwritten_by(const Plan& plan, const Problem& problem, const Harness& harness) {
  std::vector<DeviceBuffer> buffers(problem.tensors.size() + 1);
  buffers.back().reserve(plan.workspace_bytes());
  std::vector<void*> pointers(problem.tensors.size());
  for (TensorId id = 0; id < pointers.size(); ++id) {
    if (problem.roles[id] == Role::internal) continue;
    const TensorType& type = problem.tensors[id];
    buffers[id].reserve(ceil_div(type.span_bytes(), kTensorAlignment) * kTensorAlignment);
    harness.poison(pointers[id] = buffers[id].data(), buffers[id].bytes());
    if (problem.roles[id] == Role::input) harness.fill(pointers[id], type, problem.range_of(id), id);
  }
  if (const auto accumulator = problem.accumulator()) pointers.back() = pointers[*accumulator];
  plan.launch(pointers, buffers.back().data(), harness.stream().get());

  harness.forget_findings();
  int64_t gaps = 0;
  for (TensorId id = 0; id < pointers.size(); ++id) {
    if (problem.roles[id] != Role::output) continue;
    harness.count_bad(pointers[id], problem.tensors[id]);
    gaps += problem.tensors[id].span() - problem.tensors[id].elements();
  }
  return static_cast<int64_t>(harness.findings().bad_elements) - gaps;
}

TEST_F(Gpu, FillsTheOutputsOfOurKernelsInAllocationsOfTheirOwn) {
  const Chip chip = chip_at_hand();
  const Harness harness(chip.architecture, chip.sm_count);
  const std::map<std::string, Problem> cases = all_cases();
  ThreadPool compilers(core_count());
  std::map<std::string, std::future<Plans>> building;
  for (const auto& one : cases)
    building[one.first] = compilers.submit([&] { return own_plans(chip, one.second); });
  size_t launched = 0;
  for (auto& [key, plans] : building) {
    for (const auto& [algorithm, plan] : plans.get()) {
      SCOPED_TRACE(testing::Message() << algorithm << " on " << key);
      EXPECT_EQ(unwritten_by(*plan, cases.at(key), harness), 0);
      ++launched;
    }
  }
  EXPECT_GT(launched, 300);
}

}  // namespace
}  // namespace opcost::test
