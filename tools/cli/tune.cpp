#include <nlohmann/json.hpp>

#include "tools/cli/commands.hpp"
#include "tools/cli/estimate.hpp"
#include "tools/cli/measure.hpp"
#include "tools/cli/query.hpp"

namespace opcost {
namespace {

constexpr uintmax_t kMaxOpsFileBytes = 256 << 20;

std::vector<SingleOperator> read_operators(const Options& options, Measurer& measurer) {
  std::vector<SingleOperator> operators;
  if (options.ops_file.empty()) return operators;
  const Overrides defaults = options.overrides();
  Location where{options.ops_file};
  for (const std::string& line : split(read_file(options.ops_file, kMaxOpsFileBytes), '\n')) {
    ++where.line;
    located(where, [&] {
      std::optional<SingleOperator> single = read_operator_line(line, defaults);
      if (!single) return;
      measurer.want(single->programs(), single->cache.value_or(options.cache()));
      operators.push_back(std::move(*single));
    });
  }
  return operators;
}

}  // namespace

Exit tune_command(const Options& options) {
  if (options.arguments.empty() && options.ops_file.empty()) reject("tune needs a model, or --ops FILE");
  Measurer measurer;
  const std::vector<Model> models = options.models();
  for (const Model& model : models) measurer.want(lower_each_way(model), options.cache());
  const std::vector<SingleOperator> operators = read_operators(options, measurer);

  Costs costs = measurer.measure(options);
  Exit code = Exit::done;
  for (const Model& model : models) {
    if (!options.json) print_line();
    code = std::max(
        code,
        Estimate(model, lower_each_way(model), costs, options.cache()).report(options, measurer.json()));
  }
  if (!operators.empty() && !options.json) print_line(costs.description());
  for (const SingleOperator& single : operators)
    code = std::max(code, print_answer(single, costs, options, measurer.json()));
  return code;
}

}  // namespace opcost
