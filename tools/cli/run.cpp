#include <algorithm>
#include <iostream>

#include <nlohmann/json.hpp>

#include "graph/alternatives/alternatives.hpp"
#include "graph/recipe.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/estimate.hpp"
#include "tuner/files.hpp"

namespace opcost {
namespace {

RunReport execute(WorkerProcess& worker, const Schedule& schedule, const RunFiles& files) {
  return std::get<RunReport>(worker.ask(plan_execution(schedule, files)));
}

/// Runs the model node by node, with each of the schedule's alternatives beside the steps that it replaces.
Names check_choices(const Schedule& schedule, const CostOf& cost, RunFiles files, WorkerProcess& worker) {
  std::vector<size_t> chosen;
  for (const Choice& choice : schedule.choices) {
    if (choice.alternative) chosen.push_back(*choice.alternative);
  }
  if (chosen.empty()) return {};
  Program program = program_of(schedule.program.recipe, schedule.program.strategy);
  take_for_check(program, chosen);
  const Schedule check = as_it_stands(std::move(program), cost);
  if (!check.totals() || check.memory_bytes() > worker.environment().memory_bytes) {
    print_message(fmt::format("The model {} node by node, so its steps are checked only one by one.",
                              check.totals() ? "does not fit the GPU" : "has no total"));
    return {};
  }
  files.results.clear();
  return execute(worker, check, files).faults;
}

Exit run_model(const Model& model, std::vector<Program> programs, const Options& options,
               WorkerProcess& worker, const Costs& costs) {
  const Estimate estimate(model, std::move(programs), costs, options.cache());
  if (!estimate.totals()) return estimate.report(options, {{"run_us", nullptr}, {"verified", false}});
  const Schedule& schedule = estimate.schedule();
  if (const int64_t bytes = schedule.memory_bytes(); bytes > worker.environment().memory_bytes) {
    throw Error(Exit::no_gpu, fmt::format("{} needs {}, but the GPU has {}", model.name, bytes_text(bytes),
                                          bytes_text(worker.environment().memory_bytes)));
  }

  RunFiles files = options.files;
  std::optional<ScratchFolder> stored;
  if (files.weights.empty() && !model.weights.empty()) {
    files.weights = stored.emplace().path() / "weights";
    files.has_all_weights = false;
    write_stored_weights(model, schedule.program, files.weights);
  }
  const Names faults = check_choices(schedule, costs.in(options.cache()), files, worker);
  RunReport report = execute(worker, schedule, files);
  report.faults.append_range(faults);
  const bool verified = report.faults.empty();
  (void)estimate.report(
      options, {{"run_us", report.run_us}, {"run_spread_us", report.spread_us}, {"verified", verified}});
  if (!options.json) {
    const double estimate_us = estimate.totals()->total_us();
    print_line(fmt::format("Ran in {}, {}; the estimate of {} is {:+.1f}% off.", time_text(report.run_us),
                           verified ? "verified" : "with WRONG results", time_text(estimate_us),
                           100 * (estimate_us / report.run_us - 1)));
  }
  for (const std::string& fault : report.faults) print_message(fault);
  return verified ? Exit::done : Exit::check_failed;
}

}  // namespace

Exit run_command(const Options& options) {
  const std::vector<Model> models = options.models();
  const RunFiles& files = options.files;
  if (!files.results.empty() && models.size() > 1) reject("--results takes one model at one size");
  refuse_to_overwrite("--results", files.results,
                      models.front().files({files.inputs, files.weights, options.database().string()}));
  // Bad input is reported before the GPU is asked for.
  std::vector<std::vector<Program>> programs;
  for (const Model& model : models)
    bind_sources(programs.emplace_back(options.programs(model)).front(), files);

  WorkerProcess worker(options.worker());
  const Costs costs(options, worker.environment());
  Exit code = Exit::done;
  for (size_t i = 0; i < models.size(); ++i) {
    if (i > 0 && !options.json) print_line();
    code = std::max(code, run_model(models[i], std::move(programs[i]), options, worker, costs));
    std::cout.flush();
  }
  return code;
}

}  // namespace opcost
