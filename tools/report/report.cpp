// Gathers what the page shows. page.js draws it.

#include <algorithm>
#include <set>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "embedded/chart.min.js.hpp"
#include "embedded/page.html.hpp"
#include "embedded/page.js.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/compare.hpp"
#include "tools/cli/estimate.hpp"
#include "tuner/thread_pool.hpp"

namespace opcost {
namespace {

constexpr size_t kMostModels = 64;
constexpr size_t kMostNodes = 100'000;
constexpr size_t kMostCandidates = 20;
constexpr int64_t kLargestBatch = 256;

Json nodes_json(const Model& model, const Program& program) {
  Json nodes = Json::array();
  for (const Node& node : model.nodes) {
    std::set<size_t> inputs;
    for (const Edge& edge : node.inputs) inputs.insert(edge.node);
    nodes.push_back({{"name", node.name},
                     {"op", op_name(node)},
                     {"shape", program.shape_of({nodes.size()})},
                     {"inputs", inputs}});
  }
  return nodes;
}

Json problem_json(const KeyedProblem& problem, const Cost& cost, const std::vector<Measurement>& all) {
  Json candidates = Json::array();
  for (const Measurement& m : all) {
    if (candidates.size() >= kMostCandidates && !m.first_pick && m.algorithm != cost.best.algorithm) continue;
    candidates.push_back({{"algorithm", m.algorithm},
                          {"time_us", m.time_us},
                          {"workspace_bytes", m.workspace_bytes},
                          {"first_pick", m.first_pick},
                          {"failure", m.failure}});
  }
  return {{"key", problem.key},
          {"flops", problem.problem.flops()},
          {"bytes", problem.problem.bytes()},
          {"source", name_of(cost.basis)},
          {"why", cost.why},
          {"doubt", cost.doubt.whole()},
          {"algorithm", cost.best.algorithm},
          {"candidates", candidates},
          {"candidate_count", all.size()}};
}

/// The estimate's own JSON, with steps that point to nodes and problems by number.
Json estimate_json(const Estimate& estimate) {
  const Schedule& schedule = estimate.schedule();
  const Program& program = schedule.program;
  Json json = estimate.summary();
  json["heading"] = heading_text(json);
  json["description"] = estimate.costs().description();
  json["nodes"] = nodes_json(estimate.model(), program);
  Json& steps = json["steps"] = Json::array();
  for (const Step& step : program.steps) {
    steps.push_back({{"node", step.node},
                     {"fused", step.fused_nodes},
                     {"pass", name_of(step.pass)},
                     {"time_us", schedule.cost(step).has_time() ? Json(schedule.time_us(step)) : Json()},
                     {"problem", step.problem}});
  }
  for (const size_t index : program.used_problems()) {
    const KeyedProblem& problem = program.problems[index];
    json["problems"][index] = problem_json(problem, schedule.costs[index],
                                           estimate.costs().ranked(problem, estimate.cache()).measurements);
  }
  if (const std::optional<Gpu>& gpu = estimate.costs().gpu(); gpu && gpu->has_datasheet)
    json["peak"] = {{"flops_per_us", gpu->peak(estimate.model().precision())},
                    {"bytes_per_us", gpu->bytes_per_us}};
  return json;
}

/// On each GPU. Empty if the model does not take that size.
std::vector<std::optional<Totals>> totals_at(int64_t batch, const Model& model, const Options& options,
                                             const std::vector<Costs>& gpus) {
  Overrides overrides = options.overrides();
  overrides.dims = model.dims;
  overrides.dims["batch"] = batch;
  Model resized;
  std::vector<Program> programs;
  try {
    resized = load_model(model.file, overrides);
    programs = options.programs(resized);
  } catch (const Error&) {
    return {};
  }
  if (resized.dims["batch"] != batch) return {};
  std::vector<std::optional<Totals>> totals;
  for (const Costs& costs : gpus)
    totals.push_back(Estimate(resized, programs, costs, options.cache()).totals());
  return totals;
}

/// The model's totals on each GPU at the powers of two and at the sizes asked for. Empty without a size
/// `batch`.
Json batch_curves(const Model& model, const Options& options, std::set<int64_t> batches,
                  const std::vector<Costs>& gpus) {
  // Each holds all the programs of one size.
  constexpr size_t kMostThreads = 4;
  Json curves = Json::array();
  if (!model.dims.contains("batch")) return curves;
  for (int64_t batch = 1; batch <= kLargestBatch; batch *= 2) batches.insert(batch);
  for (const Costs& costs : gpus) curves.push_back({{"name", costs.name()}, {"points", Json::array()}});
  ThreadPool pool(std::min(core_count(), kMostThreads));
  std::map<int64_t, std::future<std::vector<std::optional<Totals>>>> pending;
  for (const int64_t batch : batches)
    pending[batch] = pool.submit([&, batch] { return totals_at(batch, model, options, gpus); });
  for (auto& [batch, future] : pending) {
    const std::vector<std::optional<Totals>> totals = future.get();
    for (size_t i = 0; i < totals.size(); ++i) {
      const std::optional<Totals>& sum = totals[i];
      if (!sum) continue;
      curves[i]["points"].push_back({{"batch", batch},
                                     {"total_us", sum->total_us()},
                                     {"low_us", sum->low_us()},
                                     {"high_us", sum->high_us()},
                                     {"predicted", sum->predicted_us > 0}});
    }
  }
  return curves;
}

std::string page_with(const Json& data) {
  std::string page(embedded::kPageHtml);
  // From the last to the first, so that no text that is put in is searched. No name can end a script, either.
  boost::replace_last(page, "PAGE_JS", embedded::kPageJs);
  boost::replace_first(page, "PAGE_DATA", boost::replace_all_copy(to_line(data), "<", "\\u003c"));
  boost::replace_first(page, "CHART_JS", embedded::kChartJs);
  return page;
}

}  // namespace

Exit report_command(const Options& options) {
  if (options.output.empty()) reject("report needs a file to write: -o report.html");
  const std::vector<Model> models = options.models();
  if (models.size() > kMostModels)
    reject("a report holds at most {} models and sizes, not {}", kMostModels, models.size());
  Names read = {options.database().string(), options.gpu_spec};
  std::set<int64_t> batches;
  for (const Model& model : models) {
    if (model.nodes.size() - std::ranges::count(model.nodes, nullptr, &Node::op) > kMostNodes)
      reject("{} is over a report's limit of {} nodes", model.name, kMostNodes);
    if (model.dims.contains("batch")) batches.insert(model.dims.at("batch"));
    read = model.files(std::move(read));
  }
  refuse_to_overwrite("--output", options.output, read);
  const Comparison comparison(options);
  if (comparison.gpus().empty()) throw Error(Exit::missing_cost, "no GPU has been measured");

  Json pages = Json::array();
  std::map<std::pair<std::string, std::map<std::string, int64_t>>, Json> curves;
  for (const Model& model : models) {
    const Estimate estimate(model, options.programs(model), comparison.gpus().front(), options.cache());
    if (!estimate.totals()) estimate.report_gaps();
    Json& page = pages.emplace_back(estimate_json(estimate));
    page["comparison"] = comparison.json(model);
    auto other_dims = model.dims;
    other_dims.erase("batch");
    Json& shared = curves[{model.file, other_dims}];
    if (shared.is_null()) shared = batch_curves(model, options, batches, comparison.gpus());
    page["curves"] = shared;
  }
  write_output(options.output, page_with(pages));
  options.json ? print_json({{"output", options.output}, {"models", models.size()}})
               : print_message(fmt::format("Wrote {}.", options.output));
  return std::ranges::any_of(pages, [](const Json& page) { return has_gap(page["comparison"]); })
             ? Exit::missing_cost
             : Exit::done;
}

}  // namespace opcost
