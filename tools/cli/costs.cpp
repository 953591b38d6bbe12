#include "tools/cli/costs.hpp"

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "costdb/in_graph.hpp"
#include "tools/cli/json_writer.hpp"
#include "tuner/kernels/kernel.hpp"

namespace opcost {
namespace {

/// Each look-up locks the file, which takes longer than a prediction. After so many in vain, all keys are
/// read.
constexpr size_t kManyMisses = 2000;

Evidence evidence_of(const Shelf& shelf, const Catalog& catalog, const Limits& limits) {
  return {catalog.datasheet(shelf.environment), shelf.origin == Origin::imported, [shelf, limits] {
            std::vector<Timing> timings;
            for (const Tuning& tuning : shelf.store.winners(shelf.environment_id, limits))
              timings.push_back({shelf.store.problem(tuning.key), tuning.cache,
                                 tuning.measurements[0].time_us, tuning.load});
            return timings;
          }};
}

/// With the candidate that cuDNN picks by itself in place of the best, where it picks one for a framework.
Cost as_first_picked(Cost cost, const Problem& problem, const Tuning& tuning) {
  const auto first = std::ranges::find_if(tuning.measurements, &Measurement::first_pick);
  if (first == tuning.measurements.end()) return cost;
  if (!first->ok() && problem.flops() > 0)
    return {Basis::missing, "cuDNN's first pick fails: " + first->failure};
  if (cost.first_pick_us) cost.best = *first;
  return cost;
}

}  // namespace

Catalog open_catalog(const Options& options) {
  return {options.database(), options.no_shipped ? std::nullopt : std::optional(data_folder() / "costs.db"),
          options.gpu_spec.empty() ? std::vector<Gpu>{} : read_gpus(options.gpu_spec)};
}

std::vector<Shelf> named_shelves(const Options& options) {
  const Catalog catalog = open_catalog(options);
  if (options.gpu.empty() && options.env.empty()) return catalog.shelves();
  const Shelf* shelf = catalog.select(options.gpu, options.env);
  return shelf == nullptr ? std::vector<Shelf>{} : std::vector{*shelf};
}

Costs::Costs(const Options& options) : limits_(options.limits()), picks_first_(options.picks_first()) {
  const Catalog catalog = open_catalog(options);
  std::string part = options.gpu;
  if (part.empty() && options.env.empty() && !options.gpu_spec.empty()) {
    const Names described = names_in(read_gpus(options.gpu_spec));
    if (described.size() > 1)
      reject("{} describes {} GPUs: name one with --gpu", options.gpu_spec, described.size());
    part = described[0];
  }
  if (const Shelf* shelf = catalog.select(part, options.env)) {
    shelf_ = *shelf;
    gpu_ = catalog.datasheet(shelf->environment);
  } else if (catalog.shelves().empty()) {
    absence_ = "no GPU has been measured";
  } else if (const Gpu* datasheet = catalog.datasheet(part)) {
    gpu_ = *datasheet;
    absence_ =
        fmt::format("{}, never measured{}", gpu_->name,
                    options.measured_only ? "" : ": predicted from its datasheet and other GPUs' timings");
  } else {
    absence_ = fmt::format(
        "no GPU is called '{}' (`opcost list` shows those that are, and --gpu-spec describes another)", part);
  }
  if (gpu_ && !options.measured_only) start_model(catalog);
}

Costs::Costs(const Options& options, const Environment& environment, Use use)
    : absence_(fmt::format("this {} has not been measured with {}", environment.gpu, environment.versions())),
      limits_(options.limits()) {
  const Catalog catalog =
      use == Use::measurements ? Catalog(options.database(), std::nullopt) : open_catalog(options);
  for (const Shelf& shelf : catalog.shelves()) {
    if (shelf.id() == environment.id()) shelf_ = shelf;
  }
  gpu_ = catalog.datasheet(environment);
  if (use == Use::predictions_too) start_model(catalog);
}

void Costs::start_model(const Catalog& catalog) {
  std::vector<Evidence> others;
  for (const Shelf& shelf : catalog.shelves()) {
    if (!shelf_ || shelf.id() != shelf_->id()) others.push_back(evidence_of(shelf, catalog, limits_));
  }
  model_ = std::make_shared<CostModel>(
      shelf_ ? evidence_of(*shelf_, catalog, limits_) : Evidence{gpu_.value_or(Gpu{})}, std::move(others));
}

bool Costs::Memo::rules_out(const std::string& key) const {
  return misses >= kManyMisses && !std::ranges::binary_search(tuned_hashes, std::hash<std::string>{}(key));
}

std::optional<Tuning> Costs::look_up(const KeyedProblem& problem, Cache cache) const {
  std::optional<Tuning> found = shelf_->find(problem.key, cache);
  if (!found && memo_->misses + 1 == kManyMisses) {
    for (const std::string& key : shelf_->store.keys(shelf_->environment_id))
      memo_->tuned_hashes.push_back(std::hash<std::string>{}(key));
    std::ranges::sort(memo_->tuned_hashes);
  }
  if (!found) ++memo_->misses;
  return if_current(problem.problem, std::move(found));
}

std::optional<Tuning> Costs::tuning(const KeyedProblem& problem, Cache cache) const {
  const std::scoped_lock lock(memo_->mutex);
  return shelf_ && !memo_->rules_out(problem.key) ? look_up(problem, cache) : std::nullopt;
}

std::optional<Cost> Costs::known(const KeyedProblem& problem, Cache cache) const {
  const std::scoped_lock lock(memo_->mutex);
  if (!shelf_ || memo_->rules_out(problem.key)) return std::nullopt;
  auto& costs = memo_->costs[cache];
  if (const auto found = costs.find(problem.key); found != costs.end()) return found->second;
  // An endless stream of queries must not fill the memory.
  constexpr size_t kMostRemembered = 100'000;
  if (costs.size() == kMostRemembered) costs.clear();
  std::optional<Cost> cost;
  if (const std::optional<Tuning> found = look_up(problem, cache)) {
    cost = cost_of(problem.problem, found, limits_);
    // The measure of the power limit stays the same.
    if (picks_first_ && problem.key != full_load().key)
      cost = as_first_picked(*cost, problem.problem, *found);
  }
  return costs[problem.key] = std::move(cost);
}

CostOf Costs::in(Cache cache) const {
  return [this, cache](const KeyedProblem& problem) {
    return known(problem, cache).value_or(cost_of(problem.problem, std::nullopt, limits_));
  };
}

CostOf Costs::or_predicted(Cache cache) const {
  if (!model_) return in(cache);
  return [this, cache](const KeyedProblem& problem) {
    std::optional<Cost> measured = known(problem, cache);
    return measured ? std::move(*measured) : model_->predict(problem.problem, cache);
  };
}

Schedule Costs::schedule(std::vector<Program> programs, Cache cache) const {
  if (!model_) return cheapest(std::move(programs), in(cache));
  // No choice avoids the optimizer's steps, so predicting them is no reason to give up a measured model.
  std::set<std::string> updates;
  for (const Program& program : programs) {
    for (const std::vector<Step>* steps : {&program.setup, &program.steps}) {
      for (const Step& step : *steps) {
        if (step.pass == Pass::update) updates.insert(program.problems[step.problem].key);
      }
    }
  }
  const bool in_graph = programs.front().recipe && cache == Cache::warm;
  // The programs of a model share many problems, and each is asked about several times.
  std::unordered_map<std::string, Cost> asked;
  const auto any = [&](const KeyedProblem& problem) {
    if (!in_graph) return or_predicted(cache)(problem);
    if (const auto found = asked.find(problem.key); found != asked.end()) return found->second;
    Cost cost = or_predicted(cache)(problem);
    if (cost.basis == Basis::predicted) cost.load = model_->predict_load(problem.problem, cost.best.time_us);
    return asked[problem.key] = std::move(cost);
  };
  const auto measured = [&](const KeyedProblem& problem) {
    return updates.contains(problem.key) ? any(problem) : in(cache)(problem);
  };
  return cheapest(std::move(programs), measured, any);
}

Tuning Costs::ranked(const KeyedProblem& problem, Cache cache) const {
  Tuning found = tuning(problem, cache).value_or(Tuning{});
  std::ranges::stable_sort(found.measurements, {},
                           [](const Measurement& m) { return std::pair(!m.ok(), m.time_us); });
  return found;
}

std::vector<Assessment> Costs::assess() const {
  return model_ ? model_->assess() : std::vector<Assessment>{};
}

int64_t Costs::problem_count() const {
  return shelf_ ? shelf_->store.problem_count(shelf_->environment_id) : 0;
}

void Costs::write_identity(JsonWriter& json) const {
  json.field("gpu", gpu_ ? std::optional(gpu_->name) : std::nullopt);
  json.field("environment", shelf_ ? std::optional(shelf_->id()) : std::nullopt);
  json.field("origin", shelf_ ? std::optional(name_of(shelf_->origin)) : std::nullopt);
}

Json Costs::identity() const {
  JsonWriter json;
  write_identity(json);
  return Json::parse(std::move(json).line());
}

std::string Costs::description() const {
  if (!shelf_) return absence_;
  return fmt::format("{}, {} environment {}{} ({})", shelf_->environment.gpu, name_of(shelf_->origin),
                     shelf_->id(), shelf_->label.empty() ? "" : fmt::format(" '{}'", shelf_->label),
                     shelf_->environment.versions());
}

std::string Costs::name() const {
  std::string gpu = gpu_ ? gpu_->name : "unknown GPU";
  if (!names_environment_ || !shelf_) return gpu;
  return fmt::format("{} ({})", gpu, shelf_->label.empty() ? shelf_->id() : shelf_->label);
}

}  // namespace opcost
