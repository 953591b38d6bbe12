#include "costdb/in_graph.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/memory_plan.hpp"
#include "graph/window.hpp"

namespace opcost {
namespace {

// These are fitted on an H100: docs/estimating.md says how.

/// What a step that is bound by memory loses when its data comes from another kernel, even through L2.
constexpr double kHandoverUs = 0.65;
/// Moving a byte takes the energy of this many 16-bit FLOPs.
constexpr double kFlopsPerByte = 136;
/// The slowdown at the power limit grows with this power of the load.
constexpr double kLoadExponent = 8;
/// A run of longer steps than the short ones lasts longer, and so lighter loads come to feel the limit.
constexpr double kHeatExponent = 0.4;
constexpr double kShortStepUs = 10'000;
constexpr double kLongestStepUs = 100'000;

/// The memory that the steps use. That leaves out weights which only the setup reads.
int64_t working_bytes(const Program& program) {
  const MemoryPlan plan = plan_memory(program);
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const Step& step : program.steps) {
    // An embedding reads little of its table.
    const int64_t moved = program.problems[step.problem].problem.bytes();
    for (const Role role : {Role::input, Role::output}) {
      for (const TensorId tensor : program.with_role(step, role))
        ranges.emplace_back(plan.offsets[tensor], std::min(moved, program.tensors[tensor].type.bytes()));
    }
  }
  std::ranges::sort(ranges);
  int64_t total = 0;
  int64_t end = 0;
  for (const auto& [offset, bytes] : ranges) {
    total += std::max<int64_t>(0, offset + bytes - std::max(offset, end));
    end = std::max(end, offset + bytes);
  }
  return total;
}

/// For each step, how much of what it reads has left L2 since it was last read or written.
std::vector<double> cold_shares(const Program& program, double l2_bytes) {
  // However much passes through, it can displace only as much as there is, and less where L2 has room left.
  const auto memory_bytes = static_cast<double>(working_bytes(program));
  const double most_displaced_bytes = memory_bytes * std::min(1.0, memory_bytes / l2_bytes);
  std::vector<double> last_seen(program.tensors.size());
  std::vector<double> shares(program.steps.size());
  double traffic_bytes = 0;
  // The first round only leaves what a step finds from the one before.
  for (size_t index = 0; index < 2 * shares.size(); ++index) {
    const Step& step = program.steps[index % shares.size()];
    const auto moved_bytes = static_cast<double>(program.problems[step.problem].problem.bytes());
    double read_bytes = 0;
    double cold_bytes = 0;
    for (const TensorId input : program.with_role(step, Role::input)) {
      const Tensor& tensor = program.tensors[input];
      // On average, a step is half done when it reads a byte.
      const double since =
          std::min(most_displaced_bytes, traffic_bytes - last_seen[tensor.storage]) + moved_bytes / 2;
      const auto bytes = static_cast<double>(tensor.type.bytes());
      read_bytes += bytes;
      cold_bytes += bytes * std::min(1.0, since / l2_bytes);
    }
    shares[index % shares.size()] = cold_bytes / std::max(read_bytes, 1.0);
    traffic_bytes += moved_bytes;
    for (const TensorId tensor : step.arguments) last_seen[program.tensors[tensor].storage] = traffic_bytes;
  }
  return shares;
}

bool is_bound_by_memory(const Problem& problem) {
  return problem.flops() == 0 || is_depthwise(problem, problem.lead());
}

/// In 16-bit FLOPs.
double energy_of(const Problem& problem) {
  const std::string dtype = problem.dtype_name();
  const double weight = dtype == "fp32" ? 4 : dtype == "tf32" ? 2 : 1;
  return weight * problem.flops() + kFlopsPerByte * static_cast<double>(problem.bytes());
}

/// The power limit acts on the average over many steps, and slows them all alike.
double slowdown(const Program& program, double total_us, const Cost& full) {
  if (full.load.sustained_us <= full.best.time_us || full.best.time_us == 0) return 1;
  std::vector<double> energies(program.problems.size());
  for (const size_t problem : program.used_problems())
    energies[problem] = energy_of(program.problems[problem].problem);
  double energy = 0;
  for (const Step& step : program.steps) energy += energies[step.problem];
  const double load = energy / total_us / (energy_of(full_load().problem) / full.best.time_us);
  const double heat = std::pow(1 + std::min(total_us, kLongestStepUs) / kShortStepUs, kHeatExponent);
  const double full_slowdown = full.load.sustained_us / full.best.time_us - 1;
  return 1 + full_slowdown * std::pow(std::min(load, 1.0), kLoadExponent / heat);
}

}  // namespace

const KeyedProblem& full_load() {
  static const std::string key = "matmul fp16[4224,4096] fp16[4096,4096]{1,4096} -> fp16[4224,4096]";
  static const KeyedProblem problem{key, parse_key(key)};
  return problem;
}

std::vector<double> times_in_graph(const Schedule& schedule, const Cost& full_load_cost) {
  const Program& program = schedule.program;
  const int64_t l2_bytes =
      std::ranges::max(schedule.costs, {}, [](const Cost& cost) { return cost.load.l2_bytes; }).load.l2_bytes;
  const std::vector<double> shares = l2_bytes == 0 ? std::vector<double>(program.steps.size())
                                                   : cold_shares(program, static_cast<double>(l2_bytes));
  std::vector<double> times;
  for (const Step& step : program.steps) {
    const Cost& cost = schedule.cost(step);
    // The difference is that of the fastest candidate, which need not be this one.
    const double extra_us = std::max(cost.load.cold_extra_us, -cost.best.time_us / 2);
    const bool takes_over = l2_bytes > 0 && is_bound_by_memory(program.problems[step.problem].problem);
    times.push_back(cost.best.time_us + shares[times.size()] * extra_us + (takes_over ? kHandoverUs : 0));
  }
  const double factor = slowdown(program, std::reduce(times.begin(), times.end()), full_load_cost);
  for (double& time_us : times) time_us *= factor;
  return times;
}

}  // namespace opcost
