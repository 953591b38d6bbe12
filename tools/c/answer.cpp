#include "tools/c/answer.hpp"

#include <algorithm>
#include <cmath>

#include "tuner/algorithm.hpp"

namespace opcost {
namespace {

static_assert(OPCOST_MEASURED == static_cast<int>(Basis::measured) &&
              OPCOST_PREDICTED == static_cast<int>(Basis::predicted) &&
              OPCOST_UNSUPPORTED == static_cast<int>(Basis::unsupported) &&
              OPCOST_MISSING == static_cast<int>(Basis::missing));

/// An imported time may come with any words for its algorithm, which then has no parts.
Algorithm parts_of(const std::string& algorithm) {
  return algorithm.contains(':') ? Algorithm::read(algorithm).value_or(Algorithm{}) : Algorithm{};
}

}  // namespace

Answer::Answer(const Estimate& estimate, std::string json, std::string gap) : gap_(std::move(gap)) {
  const Schedule& schedule = estimate.schedule();
  const std::optional<Totals>& sum = estimate.totals();
  const std::optional<Gpu>& gpu = estimate.costs().gpu();
  const std::optional<Shelf>& shelf = estimate.costs().shelf();
  for (const Step& step : schedule.program.steps) steps_.push_back(step_of(estimate, step));
  cost_ = {.source = static_cast<opcost_source>(estimate.basis()),
           .time_us = sum ? sum->total_us() : NAN,
           .low_us = sum ? sum->low_us() : NAN,
           .high_us = sum ? sum->high_us() : NAN,
           .workspace_bytes = estimate.basis() == Basis::measured ? schedule.workspace_bytes() : -1,
           .gpu = keep(gpu ? gpu->name : ""),
           .environment = keep(shelf ? shelf->id() : ""),
           .cudnn_version = keep(shelf ? shelf->environment.cudnn : ""),
           .steps = steps_.data(),
           .step_count = steps_.size(),
           .json = keep(std::move(json))};
}

opcost_step Answer::step_of(const Estimate& estimate, const Step& step) {
  const Schedule& schedule = estimate.schedule();
  const Cost& cost = schedule.cost(step);
  std::vector<const char*>& nodes = nodes_.emplace_back();
  for (std::string& name : estimate.names_of(step.nodes())) nodes.push_back(keep(std::move(name)));
  const std::string stored = cost.basis == Basis::measured ? cost.best.algorithm : "";
  const Algorithm algorithm = parts_of(stored);
  std::vector<opcost_knob>& knobs = knobs_.emplace_back();
  for (const auto& [name, value] : algorithm.knobs) {
    const bool is_cudnns = algorithm.library == "cudnn" &&
                           (parse_number<size_t>(name) || std::ranges::contains(cudnn_knob_names(), name));
    knobs.push_back({keep(name), value, is_cudnns ? static_cast<int>(cudnn_knob_type(name)) : -1});
  }
  return {.key = keep(schedule.key(step)),
          .pass = name_of(step.pass).c_str(),
          .nodes = nodes.data(),
          .node_count = nodes.size(),
          .source = static_cast<opcost_source>(cost.basis),
          .time_us = cost.has_time() ? schedule.time_us(step) : NAN,
          .algorithm = keep(stored),
          .library = keep(algorithm.library),
          .engine = keep(algorithm.engine),
          .knobs = knobs.data(),
          .knob_count = knobs.size()};
}

}  // namespace opcost
