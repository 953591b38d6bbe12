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
    // One item stands for itself, but for a number where a list belongs and a shape where a list of them
    // does.
    const Value& first = list.items().empty() ? list : list.items()[0];
    const bool needs_list = first.is_list()
                                ? name == "inputs" && std::ranges::none_of(first.items(), &Value::is_list)
                                : std::ranges::contains(Names{"input", "shape", "sizes", "perm"}, name);
    entries.push_back((list.items().size() == 1 && !needs_list ? first : list).named(name));
  }
  return Value::group(Value::Form::map, std::move(entries));
}

bool uses_tensor_cores(const Measurement& m) { return std::ranges::contains(m.notes, "tensor_core"); }

Json candidates_json(const Tuning& tuning, double flops) {
  Json list = Json::array();
  for (const Measurement& m : tuning.measurements) {
    list.push_back({{"algorithm", m.algorithm},
                    {"time_us", m.ok() ? Json(m.time_us) : Json()},
                    {"spread_us", m.ok() ? Json(m.spread_us) : Json()},
                    {"tflops", m.ok() ? Json(flops / m.time_us / 1e6) : Json()},
                    {"roofline_share", m.ok() ? Json(tuning.floor_us / m.time_us) : Json()},
                    {"tensor_cores", uses_tensor_cores(m)},
                    {"samples", m.samples},
                    {"workspace_bytes", m.workspace_bytes},
                    {"error", m.error},
                    {"notes", m.notes},
                    {"first_pick", m.first_pick},
                    {"failure", m.ok() ? Json() : Json(m.failure)}});
  }
  return list;
}

void print_candidates(const Tuning& tuning, double flops) {
  std::vector<Names> rows = {
      {"time", "spread", "TFLOP/s", "roofline", "tensor cores", "workspace", "error", "algorithm and notes"}};
  for (const Measurement& m : tuning.measurements) {
    if (!m.ok()) {
      rows.push_back({"failed", "", "", "", "", "", "", fmt::format("{}: {}", m.algorithm, m.failure)});
      continue;
    }
    Names notes = m.notes;
    std::erase(notes, "tensor_core");
    if (m.first_pick) notes.insert(notes.begin(), "cuDNN's first pick");
    rows.push_back({time_text(m.time_us), m.samples > 1 ? time_text(m.spread_us) : "-",
                    flops > 0 ? fmt::format("{:.1f}", flops / m.time_us / 1e6) : "-",
                    fmt::format("{:.0f}%", 100 * tuning.floor_us / m.time_us),
                    uses_tensor_cores(m) ? "yes" : "no", bytes_text(m.workspace_bytes),
                    fmt::format("{:.1e}", m.error),
                    m.algorithm + (notes.empty() ? "" : fmt::format(" ({})", fmt::join(notes, ", ")))});
  }
  print_table(">>>>>>><", rows);
}

/// As `query` answers, with each step's candidates.
Json answer_of(const Estimate& estimate, const Json& extra) {
  const Program& program = estimate.schedule().program;
  Json answer = Json::parse(estimate.answer_line({}, extra));
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const KeyedProblem& problem = program.problems[program.steps[i].problem];
    answer["steps"][i]["candidates"] =
        candidates_json(estimate.costs().ranked(problem, estimate.cache()), problem.problem.flops());
  }
  return answer;
}

void print_steps(const Program& program, const Costs& costs, Cache cache) {
  for (const Step& step : program.steps) {
    const KeyedProblem& problem = program.problems[step.problem];
    print_line();
    print_line(fmt::format("{}: {}", name_of(step.pass), problem.key));
    print_candidates(costs.ranked(problem, cache), problem.problem.flops());
  }
}

using Forms = std::vector<std::pair<std::string, Estimate>>;

/// The operator in its fused and its plain form, if it has both.
Forms forms_of(const Model& model, const std::vector<Program>& programs, const Costs& costs, Cache cache) {
  Forms forms;
  for (const bool fused : {true, false}) {
    std::vector<Program> own;
    std::ranges::copy_if(programs, std::back_inserter(own), [&](const Program& program) {
      return program.can_fuse && program.strategy.fused == fused;
    });
    if (!own.empty())
      forms.emplace_back(fused ? "fused" : "unfused", Estimate(model, std::move(own), costs, cache));
  }
  return forms;
}

Json op_json(const Estimate& estimate, const Forms& forms, const Json& extra) {
  Json json = Json::parse(estimate.json_line({}));
  for (const auto& [name, form] : forms) {
    const Json summary = form.summary();
    json[name] = {{"total_us", summary["total_us"]},
                  {"forward_us", summary["forward_us"]},
                  {"steps", answer_of(form, {})["steps"]}};
  }
  json.update(answer_of(estimate, extra));
  return json;
}

void print_op(const Estimate& estimate, const Forms& forms) {
  estimate.print_heading();
  print_steps(estimate.schedule().program, estimate.costs(), estimate.cache());
  if (estimate.totals()) estimate.print_totals();
  for (const auto& [name, form] : forms) {
    const std::optional<Totals>& sum = form.totals();
    print_line(sum ? fmt::format("  {}: {} forward, {} in all", name, time_text(sum->forward_us),
                                 time_text(sum->total_us()))
                   : fmt::format("  {}: {}", name, form.reason()));
  }
}

}  // namespace

Exit op_command(const Options& options) {
  const Value description = read_words(options.arguments);
  const SingleOperator single = read_single_operator(description, options.overrides(), std::nullopt);
  const Cache cache = single.cache.value_or(options.cache());
  const std::vector<Program> programs = single.programs();
  // `query` asks about inference unless told otherwise, so that is measured too.
  const std::vector<Program> inference = read_single_operator(description, options.overrides()).programs();
  Measurer measurer;
  measurer.want(programs, cache);
  measurer.want(inference, cache);

  const Costs costs = measurer.measure(options);
  const Estimate estimate(single.model, programs, costs, cache);
  const Forms forms = forms_of(single.model, programs, costs, cache);
  options.json ? print_json(op_json(estimate, forms, measurer.json())) : print_op(estimate, forms);
  if (!estimate.totals()) estimate.report_gaps();
  return estimate.exit_code();
}

}  // namespace opcost
