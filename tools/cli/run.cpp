#include <nlohmann/json.hpp>

#include "tools/cli/commands.hpp"
#include "tools/cli/estimate.hpp"

namespace opcost {
namespace {

RunReport execute(WorkerProcess& worker, const Execution& execution) {
  worker.send(execution);
  const Message reply = worker.await();
  if (const auto* fault = std::get_if<Fault>(&reply)) {
    throw Error(Exit::check_failed,
                fmt::format("{} failed on {}: {}", fault->algorithm, fault->key, fault->cause));
  }
  return std::get<RunReport>(reply);
}

Exit run_model(const Model& model, const Options& options, WorkerProcess& worker, Costs& costs) {
  const Estimate estimate(model, lower_each_way(model), costs, options.cache());
  if (!estimate.totals()) return estimate.report(options, {{"run_us", nullptr}, {"verified", false}});

  const RunReport report = execute(worker, plan_execution(estimate.schedule(), options.files));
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
  for (const std::string& read :
       {files.inputs, files.weights, options.database().string(), models.front().file}) {
    std::error_code absent;
    if (std::filesystem::equivalent(read, files.results, absent))
      reject("--results would overwrite {}", read);
  }
  // Bad input is reported before the GPU is asked for.
  for (const Model& model : models) bind_sources(lower(model, {Layout::nchw}), files);

  WorkerProcess worker(options.worker());
  Costs costs(options, worker.environment());
  Exit code = Exit::done;
  for (const Model& model : models) {
    if (&model != models.data() && !options.json) print_line();
    code = std::max(code, run_model(model, options, worker, costs));
  }
  return code;
}

}  // namespace opcost
