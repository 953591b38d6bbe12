#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "costdb/catalog.hpp"
#include "costdb/prediction/cost_model.hpp"
#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace opcost {

class JsonWriter;

Catalog open_catalog(const Options& options);
/// The one that `--gpu` and `--env` select, or all if neither is given.
std::vector<Shelf> named_shelves(const Options& options);

/// The costs of one GPU in one environment, under the command line's limits. Any thread may ask.
class Costs {
 public:
  enum class Use { measurements, predictions_too };

  /// Of the GPU and environment that `--gpu`, `--env` and `--gpu-spec` select. If there is none, every cost
  /// is missing.
  explicit Costs(const Options& options);
  /// Of the GPU at hand, with measurements from the user's database alone.
  Costs(const Options& options, const Environment& environment, Use use = Use::measurements);

  /// Each problem's measured cost in this state of the cache.
  [[nodiscard]] CostOf in(Cache cache) const;
  /// The same, with a prediction for a problem that has never been tuned, where those are allowed.
  [[nodiscard]] CostOf or_predicted(Cache cache) const;
  /// The cheapest schedule, with predictions only if none is measured throughout.
  [[nodiscard]] Schedule schedule(std::vector<Program> programs, Cache cache) const;
  /// None for a problem that has never been tuned.
  [[nodiscard]] std::optional<Cost> known(const KeyedProblem& problem, Cache cache) const;
  [[nodiscard]] std::optional<Tuning> tuning(const KeyedProblem& problem, Cache cache) const;
  /// With the fastest candidate first and the failures last, and with none if it has never been tuned.
  [[nodiscard]] Tuning ranked(const KeyedProblem& problem, Cache cache) const;
  [[nodiscard]] std::vector<Assessment> assess() const;
  [[nodiscard]] int64_t problem_count() const;

  [[nodiscard]] const std::optional<Gpu>& gpu() const { return gpu_; }
  /// None for a GPU that was never measured.
  [[nodiscard]] const std::optional<Shelf>& shelf() const { return shelf_; }
  /// The fields `gpu`, `environment` and `origin`.
  void write_identity(JsonWriter& json) const;
  [[nodiscard]] Json identity() const;
  [[nodiscard]] std::string description() const;
  /// For a table: the GPU's, and after name_by_environment() the environment's too.
  [[nodiscard]] std::string name() const;
  void name_by_environment() { names_environment_ = true; }

 private:
  /// What look-ups have found.
  struct Memo {
    std::mutex mutex;
    size_t misses = 0;
    std::vector<size_t> tuned_hashes;  ///< Of all the keys, sorted. They are read after many misses.
    std::map<Cache, std::unordered_map<std::string, std::optional<Cost>>> costs;

    [[nodiscard]] bool rules_out(const std::string& key) const;
  };

  void start_model(const Catalog& catalog);
  /// With the memo locked.
  [[nodiscard]] std::optional<Tuning> look_up(const KeyedProblem& problem, Cache cache) const;

  std::optional<Shelf> shelf_;
  std::optional<Gpu> gpu_;
  std::string absence_;  ///< Why there is no shelf.
  Limits limits_;
  bool picks_first_ = false;
  bool names_environment_ = false;
  std::shared_ptr<CostModel> model_;  ///< Null where predictions are not allowed.
  std::shared_ptr<Memo> memo_ = std::make_shared<Memo>();
};

}  // namespace opcost
