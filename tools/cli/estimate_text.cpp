// The half of Estimate that people read.

#include <algorithm>
#include <cmath>
#include <span>

#include <nlohmann/json.hpp>

#include "graph/operator.hpp"
#include "tools/cli/estimate.hpp"

namespace opcost {
namespace {

std::string gain_text(double first_pick_us, double tuned_us) {
  return fmt::format("{:.2f}x", first_pick_us / tuned_us);
}

/// One node's share of a schedule. A fused step counts for the node that does most of its work.
struct NodeCost : Totals {
  size_t node = 0;
  bool has_first_pick = false;
  const Step* costliest = nullptr;
};

std::vector<NodeCost> costs_by_node(const Schedule& schedule) {
  std::vector<NodeCost> nodes(schedule.program.node_outputs.size());
  for (const Step& step : schedule.program.steps) {
    const Cost& cost = schedule.cost(step);
    NodeCost& node = nodes[step.node];
    node.node = step.node;
    node.add(step.pass, cost, schedule.time_us(step));
    node.has_first_pick |= cost.first_pick_us.has_value();
    if (node.costliest == nullptr || cost.best.time_us > schedule.cost(*node.costliest).best.time_us)
      node.costliest = &step;
  }
  std::erase_if(nodes, [](const NodeCost& node) { return node.costliest == nullptr; });
  std::ranges::stable_sort(nodes, std::greater{}, &NodeCost::total_us);
  return nodes;
}

}  // namespace

std::string op_name(const Node& node) { return node.op == nullptr ? "input" : node.op->name; }

std::string mark_of(bool predicted) { return predicted ? "~" : ""; }

std::string source_text(double measured_share) {
  if (measured_share == 1) return "measured";
  const double percent = std::floor(100 * measured_share);
  return percent == 0 ? "predicted" : fmt::format("predicted, {}% measured", percent);
}

std::string heading_text(const Json& subject) {
  const auto text = [&](const char* field) { return subject[field].get<std::string>(); };
  Names facts;
  for (const auto& [name, size] : subject["dims"].items())
    facts.push_back(fmt::format("{}={}", name, size.dump()));
  facts.push_back(text("dtype") + (subject["dtype_is_default"] ? " (the default)" : ""));
  facts.emplace_back(subject["mode"] == "train" ? "training" : "inference");
  if (subject.contains("layout")) facts.push_back(text("layout"));
  facts.push_back(text("cache") + " cache");
  return fmt::format("{}: {}", text("model"), fmt::join(facts, ", "));
}

void Estimate::print_heading() const {
  Json subject = subject_of(model_, cache_);
  subject["layout"] = name_of(schedule_.program.strategy.layout);
  print_line(heading_text(subject));
  print_line(costs_.description());
}

void Estimate::print_totals() const {
  const auto marked = [&](double time_us) { return mark_of(is_predicted()) + time_text(time_us); };
  std::vector<Names> rows = {{"forward", marked(totals_->forward_us)}};
  if (model_.mode == Mode::train) rows.push_back({"backward", marked(totals_->backward_us)});
  if (totals_->update_us > 0) rows.push_back({"optimizer", marked(totals_->update_us)});
  const bool optimized = !schedule_.choices.empty();
  const std::string sureness = fmt::format("{}; 90% interval {} to {}", source_text(measured_share()),
                                           time_text(totals_->low_us()), time_text(totals_->high_us()));
  rows.push_back({"total", marked(totals_->total_us()),
                  fmt::format("{}; {}", optimized ? "fused and rewritten" : "node by node", sureness)});
  if (optimized && schedule_.unoptimized_us) {
    rows.push_back({"node by node", marked(*schedule_.unoptimized_us),
                    fmt::format("each with its best kernel; optimizing gains {}",
                                gain_text(*schedule_.unoptimized_us, totals_->total_us()))});
  }
  const bool has_first_pick = std::ranges::any_of(schedule_.program.steps, [&](const Step& step) {
    return schedule_.cost(step).first_pick_us.has_value();
  });
  if (has_first_pick && !is_predicted()) {
    rows.push_back({"cuDNN's first picks", time_text(totals_->first_pick_us),
                    fmt::format("tuning gains {}", gain_text(totals_->first_pick_us, totals_->total_us()))});
  }
  print_line();
  print_table("<><", rows);
}

void Estimate::print_choices() const {
  std::map<Names, std::pair<size_t, double>> counts_and_gains;
  for (const Choice& choice : schedule_.choices) {
    Names ops;
    for (const size_t node : choice.nodes) ops.push_back(op_name(model_.nodes[node]));
    auto& [count, gain_us] =
        counts_and_gains[{fmt::to_string(fmt::join(ops, " + ")), name_of(choice.pass), choice.what}];
    ++count;
    gain_us += choice.gain_us.value_or(0);
  }
  if (counts_and_gains.empty()) return;
  std::multimap<double, Names, std::greater<>> by_gain;
  for (const auto& [kind, sum] : counts_and_gains)
    by_gain.emplace(sum.second, Names{kind[0], kind[1], kind[2], std::to_string(sum.first),
                                      mark_of(is_predicted()) + time_text(sum.second)});
  std::vector<Names> rows = {{"operators", "pass", "change", "places", "gain"}};
  for (const auto& entry : by_gain) rows.push_back(entry.second);
  print_line();
  print_table("<<<>>", rows);
}

void Estimate::print_costliest(size_t count) const {
  const std::vector<NodeCost> nodes = costs_by_node(schedule_);
  if (count == 0 || nodes.empty()) return;
  std::vector<Names> rows = {
      {"node", "op", "forward", "backward", "share", "gain", "algorithm of its costliest step"}};
  for (const NodeCost& cost : std::span(nodes).first(std::min(count, nodes.size()))) {
    const Node& node = model_.nodes[cost.node];
    const std::string mark = mark_of(cost.predicted_us > 0);
    const Cost& costliest = schedule_.cost(*cost.costliest);
    rows.push_back(
        {node.name, op_name(node), mark + time_text(cost.forward_us),
         cost.backward_us > 0 ? mark + time_text(cost.backward_us) : "-",
         fmt::format("{:.1f}%", 100 * cost.total_us() / totals_->total_us()),
         cost.has_first_pick && mark.empty() ? gain_text(cost.first_pick_us, cost.total_us()) : "-",
         costliest.basis == Basis::predicted ? "(predicted)" : costliest.best.algorithm});
  }
  print_line();
  print_table("<<>>>><", rows);
}

void Estimate::report_gaps() const {
  constexpr size_t kMostListed = 8;
  const std::vector<size_t> gaps = schedule_.gaps();
  print_message(fmt::format("{} has no total: {} of {} costs are missing; {}", model_.name, gaps.size(),
                            schedule_.program.used_problems().size(), costs_.description()));
  for (const size_t gap : std::span(gaps).first(std::min(kMostListed, gaps.size()))) {
    const Program& program = schedule_.program;
    const auto found = std::ranges::find(program.steps, gap, &Step::problem);
    const Step& step =
        found == program.steps.end() ? *std::ranges::find(program.setup, gap, &Step::problem) : *found;
    print_message(fmt::format("  {} {}: {}: {}", model_.nodes[step.node].name, name_of(step.pass),
                              schedule_.cost(step).why, schedule_.key(step)));
  }
  if (gaps.size() > kMostListed)
    print_message(fmt::format("  and {} more, which --json lists", gaps.size() - kMostListed));
}

void Estimate::print_footing() const {
  const Memory used = memory();
  Names parts;
  for (const auto& [name, bytes] : used.items) {
    if (bytes > 0) parts.push_back(fmt::format("{} {}", name, bytes_text(bytes)));
  }
  print_line();
  print_line(fmt::format("GPU memory: {} ({}){}.", bytes_text(used.bytes), fmt::join(parts, ", "),
                         is_predicted() ? ", and the workspace of predicted steps" : ""));
  print_line(fmt::format("Left out: {}.", fmt::join(left_out(), ", ")));
  for (const std::string& note : model_.notes) print_line(note);
}

}  // namespace opcost
