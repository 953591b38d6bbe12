// Which candidates are worth trying at each effort, and in what order.

#include "tuner/search.hpp"

#include <algorithm>
#include <cmath>

#include "tuner/field.hpp"
#include "tuner/watch.hpp"

namespace opcost {
namespace {

/// A time of more than this many rooflines makes a quick search compile.
constexpr double kFarFromRoofline = 2.5;
/// Where a kernel of ours leads, this much more is waiting for sums, which cuDNN's engines must do too.
constexpr double kOwnLatencyUs = 8;

/// How far a search goes past the quick one.
struct Depth {
  Haste haste;
  bool tries_rest;          ///< Tries the engines that the heuristics leave out,
  bool compiles_rest;       ///< even those that need compiling.
  size_t heavy;             ///< The most configurations that are compiled of each engine that is listed,
  size_t heavy_neighbours;  ///< and of one engine in a round.
  int rounds;               ///< Of changing the leaders' knobs.
  size_t leaders;
  size_t neighbours;        ///< Of each of them in a round,
  size_t light_neighbours;  ///< or of a kernel of ours.
  double within;            ///< A leader is no slower than this times the best,
  double heavy_within;      ///< or this if its neighbours need compiling.
};

constexpr size_t kAll = SIZE_MAX;
constexpr Depth kUsual{Haste::some, false, false, 1, 0, 2, 2, 12, 4, 1.1, 0};
constexpr Depth kWide{Haste::none, true, true, 2, 48, 4, 3, kAll, kAll, 1.3, 1};
constexpr Depth kFull{Haste::none, true, true, kAll, kAll, 8, 6, kAll, kAll, 2, 1.2};
/// Normal effort goes wide for a time of over twice the roofline and this much above it.
constexpr double kWorthGoingWideUs = 90;
/// Otherwise it looks past the suggested engines, and compiles more for fused work or of our own kernel, only
/// far from the roofline and this much above it.
constexpr double kWorthLookingFurtherUs = 20;
/// Within this share of the roofline, it has nothing left to find.
constexpr double kNearRoofline = 1.25;

/// Keeps the first `count` entries of this build cost, in all or for each engine, and all the others.
std::vector<Entry> with_few(std::vector<Entry> entries, BuildCost cost, size_t count,
                            bool each_engine = false) {
  std::map<std::string, size_t> seen;
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.candidate.build_cost == cost && ++seen[each_engine ? entry.engine() : ""] > count;
  });
  return entries;
}

class Search {
 public:
  Search(Workshop& workshop, const Job& job, const std::vector<Fault>& faults)
      : workshop_(workshop), job_(job), problem_(parse_key(job.key)), field_(workshop, job, problem_) {
    for (const Fault& fault : faults) {
      if (fault.key == job.key) field_.note(fault);
    }
  }

  std::optional<Tuning> run() {
    // Asking for the bench first spares a problem that does not fit all further work.
    if (problem_.bytes() > workshop_.backend.environment().memory_bytes / 2)
      workshop_.backend.bench(problem_, job_.cache);
    libraries_ = workshop_.backend.libraries(problem_);
    const std::vector<Entry> suggested = list(Reach::suggested);
    if (!search_quickly(suggested)) return std::nullopt;
    const bool deep = job_.effort != Effort::quick && search_deeply(suggested);
    const UnderLoad load = field_.finish(deep);
    Tuning tuning{job_.key,
                  job_.cache,
                  deep ? job_.effort : Effort::quick,
                  {},
                  field_.measurements(),
                  workshop_.backend.floor_us(problem_),
                  load};
    // Memory may be free another time, so this is no verdict on the problem.
    for (const Measurement& measurement : tuning.measurements) {
      if (std::isinf(field_.best_us()) && measurement.failure.starts_with(kDoesNotFit))
        tuning.failure = measurement.failure;
    }
    return tuning;
  }

 private:
  bool search_quickly(std::vector<Entry> suggested) {
    const auto first =
        std::ranges::find_if(suggested, [](const Entry& entry) { return entry.candidate.by_default; });
    if (first != suggested.end() && first->candidate.build_cost == BuildCost::heavy) {
      // No later candidate may pass for the first pick.
      for (auto later = first + 1; later != suggested.end(); ++later) later->candidate.by_default = false;
      // The best-ranked precompiled engine shows whether compiling is needed. Where it is hopeless beside the
      // compiled one, so are those ranked below it, and timing them would take longer than all the rest.
      if (!field_.enter(with_few(with_few(suggested, BuildCost::heavy, 0), BuildCost::precompiled, 1)))
        return false;
      const double uncompiled_us = field_.best_us(BuildCost::precompiled);
      if (is_far() && !field_.enter({*first})) return false;
      if (std::isfinite(uncompiled_us) && uncompiled_us > kHopeless * field_.best_us()) return true;
    }
    if (!field_.enter(with_few(suggested, BuildCost::heavy, 0), Haste::much)) return false;
    if (is_far() && !field_.enter(with_few(suggested, BuildCost::heavy, 1), Haste::much)) return false;
    if (std::isfinite(field_.best_us())) return true;

    suggested.append_range(list(Reach::rest));
    if (!field_.enter(with_few(suggested, BuildCost::heavy, 0), Haste::much)) return false;
    return std::isfinite(field_.best_us()) || field_.enter(suggested);
  }

  [[nodiscard]] bool is_led_by_ours() const { return field_.best_us(BuildCost::light) == field_.best_us(); }

  [[nodiscard]] bool is_far() const {
    const double allowance_us = is_led_by_ours() ? kOwnLatencyUs : 0;
    return field_.best_us() > kFarFromRoofline * workshop_.backend.floor_us(problem_) + allowance_us;
  }

  [[nodiscard]] Depth depth() const {
    if (job_.effort == Effort::full) return kFull;
    const double floor_us = workshop_.backend.floor_us(problem_);
    const double room_us = field_.best_us() - floor_us;
    Depth limits = room_us > std::max(floor_us, kWorthGoingWideUs) ? kWide : kUsual;
    const bool looks_further = is_far() && room_us > kWorthLookingFurtherUs;
    limits.tries_rest |= looks_further;
    if (!limits.tries_rest) limits.light_neighbours = 0;
    if (field_.best_us() < kNearRoofline * floor_us) {
      limits.rounds = 0;
      limits.heavy = 0;
    } else if (problem_.primitives.size() > 1 || is_led_by_ours()) {
      // Such work has another way that needs no compiling, and some of cuDNN's engines for it compile one at
      // a time.
      limits.compiles_rest = false;
      limits.heavy = looks_further ? 1 : 0;
      limits.heavy_neighbours = 0;
    }
    return limits;
  }

  bool search_deeply(std::vector<Entry> candidates) {
    const Depth limits = depth();
    if (limits.tries_rest || !field_.suits_all_limits()) {
      candidates.append_range(with_few(list(Reach::rest), BuildCost::heavy, limits.compiles_rest ? kAll : 0));
    }
    if (!field_.enter(with_few(std::move(candidates), BuildCost::heavy, limits.heavy, true), limits.haste))
      return false;
    for (int round = 0; round < limits.rounds; ++round) {
      const double before_us = field_.best_us();
      if (!field_.enter(neighbours_of_leaders(limits))) return false;
      if (field_.best_us() > 0.99 * before_us) break;
    }
    return true;
  }

  std::vector<Entry> neighbours_of_leaders(const Depth& limits) {
    std::vector<Entry> leaders = field_.leaders(limits.within, limits.heavy_within);
    leaders.resize(std::min(leaders.size(), limits.leaders));
    std::vector<Entry> entries;
    for (const Entry& leader : leaders) {
      std::vector<Entry> near;
      ask(leader.library, near, [&] { return leader.library->neighbours(leader.candidate); });
      std::copy_n(near.begin(), std::min(near.size(), limits.neighbours), std::back_inserter(entries));
    }
    return with_few(with_few(std::move(entries), BuildCost::light, limits.light_neighbours), BuildCost::heavy,
                    limits.heavy_neighbours, true);
  }

  std::vector<Entry> list(Reach reach) {
    // Each library's best comes before any one's second best.
    std::multimap<size_t, Entry> by_rank;
    for (const auto& library : libraries_) {
      std::vector<Entry> own;
      ask(library, own, [&] { return library->list(reach); });
      for (size_t rank = 0; rank < own.size(); ++rank) by_rank.emplace(rank, own[rank]);
    }
    std::vector<Entry> entries;
    for (const auto& ranked : by_rank) entries.push_back(ranked.second);
    return entries;
  }

  /// Adds the new candidates that a library names, unless asking it has crashed a worker before.
  void ask(const std::shared_ptr<Library>& library, std::vector<Entry>& entries,
           const std::function<std::vector<Candidate>()>& question) {
    if (field_.has_tried(library->name())) return;
    const Watch watch(job_.key, library->name(), workshop_.patience.build);
    for (Candidate& candidate : question()) {
      if (!field_.has_tried(candidate.algorithm.text())) entries.push_back({library, std::move(candidate)});
    }
  }

  Workshop& workshop_;
  const Job& job_;
  Problem problem_;
  Field field_;
  std::vector<std::shared_ptr<Library>> libraries_;
};

}  // namespace

std::optional<Tuning> search(Workshop& workshop, const Job& job, const std::vector<Fault>& faults) {
  if (workshop.stopping) return std::nullopt;
  try {
    return Search(workshop, job, faults).run();
  } catch (const Refusal& refusal) {
    return Tuning{job.key, job.cache, job.effort, refusal.what(), {}};
  }
}

}  // namespace opcost
