#include "tools/c/session.hpp"

#include <nlohmann/json.hpp>

#include "tools/cli/commands.hpp"
#include "tools/cli/estimate.hpp"
#include "tools/cli/query.hpp"

namespace opcost {
namespace {

/// A few hundred megabytes. Past it, a session starts to remember afresh.
constexpr size_t kMostRemembered = 100'000;

Options options_of(const char* command, Names words, const Names& arguments = {}) {
  words.insert(words.begin(), command);
  if (!arguments.empty()) words.emplace_back("--");
  words.append_range(arguments);
  return parse_options(words);
}

}  // namespace

Session::Session(const Names& options)
    : options_(options_of("query", options)), defaults_(options_.overrides()), costs_(options_) {}

std::shared_ptr<const Answer> Session::query(std::string_view operator_json) {
  {
    const std::shared_lock lock(remembering_);
    if (const auto found = answers_.find(operator_json); found != answers_.end()) return found->second;
  }
  const SingleOperator single = read_single_operator(parse_json(operator_json), defaults_);
  const Estimate estimate = estimate_of(single, costs_, options_);
  const std::string gap =
      estimate.totals() ? "" : fmt::format("{}; {}", estimate.reason(), costs_.description());
  auto answer = std::make_shared<const Answer>(estimate, estimate.answer_line(single.pass, {}), gap);
  const std::scoped_lock lock(remembering_);
  if (answers_.size() == kMostRemembered) answers_.clear();
  answers_.emplace(operator_json, answer);
  return answer;
}

std::vector<std::shared_ptr<const Answer>> estimate_models(const Names& models, const Names& options) {
  const Options parsed = options_of("estimate", options, models);
  const Costs costs(parsed);
  std::vector<std::shared_ptr<const Answer>> answers;
  for (const Model& model : parsed.models()) {
    const Estimate estimate(model, parsed.programs(model), costs, parsed.cache());
    const std::string gap = estimate.totals()
                                ? ""
                                : fmt::format("costs are missing; {}. To measure them, run on that GPU: {}",
                                              costs.description(), parsed.tune_command(model));
    answers.push_back(std::make_shared<const Answer>(estimate, estimate.json_line({}), gap));
  }
  return answers;
}

}  // namespace opcost
