#include "tools/cli/estimate.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "graph/memory_plan.hpp"
#include "tools/cli/commands.hpp"

namespace opcost {

Json subject_of(const Model& model, Cache cache) {
  return {{"model", model.name},
          {"dims", model.dims},
          {"dtype", name_of(model.precision())},
          {"dtype_is_default", !model.stated_precision},
          {"mode", name_of(model.mode)},
          {"cache", name_of(cache)}};
}

Estimate::Estimate(const Model& model, std::vector<Program> programs, const Costs& costs, Cache cache)
    : model_(model),
      costs_(costs),
      cache_(cache),
      schedule_(costs.schedule(std::move(programs), cache)),
      totals_(schedule_.totals()) {}

Estimate::Memory Estimate::memory() const {
  Memory result{itemize_memory(schedule_.program)};
  result.items.emplace_back("workspace", schedule_.workspace_bytes());
  for (const auto& item : result.items) result.bytes += item.second;
  return result;
}

Names Estimate::left_out() const {
  Names names = {"data loading", "communication", "host overhead"};
  if (!std::ranges::contains(schedule_.program.steps, Pass::update, &Step::pass))
    names.insert(names.begin(), "optimizer");
  return names;
}

double Estimate::measured_share() const {
  // The two sums are rounded differently.
  const double share = is_predicted() ? 1 - totals_->predicted_us / totals_->total_us() : 1;
  return share < 1e-9 ? 0 : share;
}

Basis Estimate::basis() const {
  if (totals_) return is_predicted() ? Basis::predicted : Basis::measured;
  const auto is_unsupported = [&](size_t gap) { return schedule_.costs[gap].basis == Basis::unsupported; };
  return std::ranges::any_of(schedule_.gaps(), is_unsupported) ? Basis::unsupported : Basis::missing;
}

std::string Estimate::algorithms() const {
  Names all;
  for (const Step& step : schedule_.program.steps) all.push_back(schedule_.cost(step).best.algorithm);
  return all.empty() ? "none" : fmt::to_string(fmt::join(all, " + "));
}

Names Estimate::names_of(const std::vector<size_t>& nodes) const {
  Names names;
  for (const size_t node : nodes) names.push_back(model_.nodes[node].name);
  return names;
}

Exit Estimate::report(const Options& options, const Json& extra) const {
  if (options.json) {
    print_json_line(json_line(extra));
  } else if (totals_) {
    print_heading();
    print_totals();
    if (options.top > 0) print_choices();
    print_costliest(options.top);
    print_footing();
    if (is_predicted())
      print_line(fmt::format("{} To measure it, run on that GPU: {}", kPredictedLegend,
                             options.tune_command(model_)));
  }
  if (!totals_) {
    report_gaps();
    // Measuring cannot give a GPU a type that it lacks.
    if (!costs_.gpu() || costs_.gpu()->peak(model_.precision()) > 0)
      print_message(
          fmt::format("To measure what is missing, run on that GPU: {}", options.tune_command(model_)));
  }
  return exit_code();
}

Exit estimate_command(const Options& options) {
  const std::vector<Model> models = options.models();
  const Costs costs(options);
  Exit code = Exit::done;
  for (const Model& model : models) {
    if (&model != models.data() && !options.json) print_line();
    code = std::max(
        code,
        Estimate(model, options.programs(model), costs, options.cache()).report(options, Json::object()));
  }
  return code;
}

}  // namespace opcost
