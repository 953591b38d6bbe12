#include <algorithm>

#include <nlohmann/json.hpp>

#include "tools/cli/commands.hpp"
#include "tools/cli/estimate.hpp"
#include "tools/cli/measure.hpp"

namespace opcost {
namespace {

/// `conv input=64,3,224,224 padding=[0,1],[0,1]`: the text after each `=` is the inside of a YAML list.
Value read_words(const Names& words) {
  std::vector<Value> entries = {Value::scalar(words.front(), "op")};
  for (const std::string& word : std::span(words).subspan(1)) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) reject("'{}' should be NAME=VALUE, such as kernel_size=3", word);
    const std::string name = word.substr(0, equals);
    const Value list =
        located({.file = word}, [&] { return parse_yaml("[" + word.substr(equals + 1) + "]"); });
    const bool single = list.items().size() == 1 && (name != "input" || list.items()[0].is_list());
    entries.push_back((single ? list.items()[0] : list).named(name));
  }
  return Value::group(Value::Form::map, std::move(entries));
}

/// The fastest first, and the failures last.
std::vector<Measurement> candidates_of(const Costs& costs, const KeyedProblem& problem, Cache cache) {
  std::vector<Measurement> all = costs.tuning(problem, cache).value_or(Tuning{}).measurements;
  std::ranges::stable_sort(all, {}, [](const Measurement& m) { return std::pair(!m.ok(), m.time_us); });
  return all;
}

Json candidates_json(const std::vector<Measurement>& candidates) {
  Json list = Json::array();
  for (const Measurement& m : candidates) {
    list.push_back({{"algorithm", m.algorithm},
                    {"time_us", m.ok() ? Json(m.time_us) : Json()},
                    {"spread_us", m.ok() ? Json(m.spread_us) : Json()},
                    {"samples", m.samples},
                    {"workspace_bytes", m.workspace_bytes},
                    {"error", m.error},
                    {"notes", m.notes},
                    {"first_pick", m.first_pick},
                    {"failure", m.ok() ? Json() : Json(m.failure)}});
  }
  return list;
}

void print_candidates(const std::vector<Measurement>& candidates, double flops) {
  std::vector<Names> rows = {{"time", "spread", "TFLOP/s", "workspace", "error", "algorithm and notes"}};
  for (const Measurement& m : candidates) {
    if (!m.ok()) {
      rows.push_back({"failed", "", "", "", "", fmt::format("{}: {}", m.algorithm, m.failure)});
      continue;
    }
    Names notes = m.notes;
    if (m.first_pick) notes.insert(notes.begin(), "cuDNN's first pick");
    rows.push_back({time_text(m.time_us), m.samples > 1 ? time_text(m.spread_us) : "-",
                    flops > 0 ? fmt::format("{:.1f}", flops / m.time_us / 1e6) : "-",
                    bytes_text(m.workspace_bytes), fmt::format("{:.1e}", m.error),
                    m.algorithm + (notes.empty() ? "" : fmt::format(" ({})", fmt::join(notes, ", ")))});
  }
  print_table(">>>>><", rows);
}

}  // namespace

Exit op_command(const Options& options) {
  const Value description = read_words(options.arguments);
  const SingleOperator single = read_single_operator(description, options.overrides(), std::nullopt);
  const Cache cache = single.cache.value_or(options.cache());
  Measurer measurer;
  measurer.want(single.programs(), cache);
  // `query` asks about inference unless told otherwise, so that is measured too.
  measurer.want(read_single_operator(description, options.overrides()).programs(), cache);

  Costs costs = measurer.measure(options);
  const Estimate estimate(single.model, single.programs(), costs, cache);
  const Program& program = estimate.schedule().program;
  if (options.json) {
    Json json = estimate.json();
    json.update(estimate.answer());
    json.update(measurer.json());
    for (size_t i = 0; i < program.steps.size(); ++i) {
      json["steps"][i]["candidates"] =
          candidates_json(candidates_of(costs, program.problems[program.steps[i].problem], cache));
    }
    print_json(json);
  } else {
    estimate.print_heading();
    for (const Step& step : program.steps) {
      const KeyedProblem& problem = program.problems[step.problem];
      print_line();
      print_line(fmt::format("{}: {}", name_of(step.pass), problem.key));
      print_candidates(candidates_of(costs, problem, cache), problem.problem.flops());
    }
    if (estimate.totals()) estimate.print_totals();
  }
  if (!estimate.totals()) estimate.report_gaps();
  return estimate.exit_code();
}

}  // namespace opcost
