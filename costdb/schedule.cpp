#include "costdb/schedule.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace opcost {

Cost cost_of(const std::optional<Tuning>& tuning, const Limits& limits) {
  if (!tuning) return {Basis::missing, "not measured"};
  if (!tuning->failure.empty()) return {Basis::missing, tuning->failure};
  if (best_of(*tuning) == nullptr) {
    return {Basis::unsupported,
            fmt::format("none of {} candidates ran correctly", tuning->measurements.size())};
  }
  const Measurement* best = best_of(*tuning, limits);
  if (best == nullptr)
    return {Basis::missing, "no measured candidate keeps to the workspace and determinism limits"};
  Cost cost{Basis::measured, {}, *best};
  for (const Measurement& measurement : tuning->measurements) {
    if (measurement.first_pick && limits.admit(measurement)) cost.first_pick_us = measurement.time_us;
  }
  return cost;
}

std::vector<size_t> Schedule::gaps() const {
  std::vector<size_t> problems = program.used_problems();
  std::erase_if(problems, [&](size_t problem) { return costs[problem].basis == Basis::measured; });
  return problems;
}

std::optional<Totals> Schedule::totals() const {
  constexpr double kDeviationsTo90Percent = 1.645;
  Totals sum;
  for (const Step& step : program.steps) {
    const Cost& one = cost(step);
    if (one.basis != Basis::measured) return std::nullopt;
    (step.pass == Pass::forward ? sum.forward_us : sum.backward_us) += one.best.time_us;
    sum.first_pick_us += one.first_pick_us.value_or(one.best.time_us);
    sum.margin_us += kDeviationsTo90Percent * one.best.spread_us;
  }
  return sum;
}

int64_t Schedule::workspace_bytes() const {
  int64_t most = 0;
  for (const Cost& one : costs) most = std::max(most, one.best.workspace_bytes);
  return most;
}

Schedule cheapest(std::vector<Program> alternatives, const CostOf& cost) {
  std::vector<Schedule> schedules;
  for (Program& program : alternatives) {
    std::vector<Cost> costs(program.problems.size());
    for (const size_t problem : program.used_problems()) costs[problem] = cost(program.problems[problem]);
    schedules.push_back({std::move(program), std::move(costs)});
  }
  return std::move(*std::ranges::min_element(schedules, {}, [](const Schedule& schedule) {
    return std::pair(schedule.gaps().size(), schedule.totals().value_or(Totals{}).total_us());
  }));
}

}  // namespace opcost
