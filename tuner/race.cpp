#include "tuner/race.hpp"

#include <algorithm>
#include <cmath>

namespace opcost {
namespace {

/// Even the fastest candidate gets no further sample once it has had this much time.
constexpr double kLeaderBudgetUs = 1e6;
constexpr int kMostLaunches = 32;

/// The least that an entrant's true time could plausibly be.
double optimistic_us(const Entrant& entrant) {
  // A single launch meets cold instruction caches, and carries all of the clock's own cost.
  if (entrant.samples.empty()) return (entrant.trial_us - 3) / 1.15;
  return entrant.time_us() / (entrant.samples.size() < 3 ? 1.04 : 1.01) - 2 * spread(entrant.samples);
}

bool is_settled(const Entrant& entrant, const Care& care) {
  const size_t count = entrant.samples.size();
  if (count < care.least_samples) return false;
  return count >= care.most_samples || spread(entrant.samples) <= care.precision * entrant.time_us() *
                                                                      std::sqrt(static_cast<double>(count));
}

}  // namespace

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

double spread(const std::vector<double>& samples) {
  if (samples.empty()) return 0;
  constexpr double kDeviationsPerMedianDeviation = 1.4826;
  const double middle = median(samples);
  std::vector<double> distances = samples;
  for (double& distance : distances) distance = std::abs(distance - middle);
  return kDeviationsPerMedianDeviation * median(distances);
}

Care care_for(Effort effort) {
  if (effort == Effort::quick) return {3, 5, 0.005, 150, 300, true};
  if (effort == Effort::normal) return {7, 15, 0.002, 400, 5'000, true};
  return {15, 45, 0.001, 1'000, 30'000, false};
}

int launches_for(double time_us, const Care& care) {
  return static_cast<int>(std::clamp<double>(std::round(care.sample_us / time_us), 1, kMostLaunches));
}

std::vector<bool> beaten(std::span<const Entrant> entrants) {
  std::vector<double> times;
  for (const Entrant& entrant : entrants) times.push_back(entrant.time_us());
  std::vector<bool> result;
  for (const Entrant& entrant : entrants) {
    const double hope_us = optimistic_us(entrant);
    bool lost = false;
    for (size_t i = 0; i < entrants.size() && !lost; ++i) {
      lost = times[i] < hope_us && entrants[i].workspace_bytes <= entrant.workspace_bytes &&
             (entrants[i].deterministic || !entrant.deterministic);
    }
    result.push_back(lost);
  }
  return result;
}

std::vector<size_t> due(std::span<const Entrant> entrants, const Care& care) {
  double fastest_us = HUGE_VAL;
  for (const Entrant& entrant : entrants) fastest_us = std::min(fastest_us, entrant.time_us());
  const std::vector<bool> lost = beaten(entrants);
  std::vector<size_t> result;
  for (size_t i = 0; i < entrants.size(); ++i) {
    const Entrant& entrant = entrants[i];
    if ((lost[i] && care.drops_losers && !entrant.always_sampled) || is_settled(entrant, care)) continue;
    const double time_us = entrant.time_us();
    const double spent_us = entrant.trial_us + static_cast<double>(entrant.samples.size()) * time_us *
                                                   launches_for(time_us, care);
    const bool leads = optimistic_us(entrant) <= fastest_us || entrant.always_sampled;
    if (spent_us < (leads ? kLeaderBudgetUs : care.budget_us)) result.push_back(i);
  }
  return result;
}

}  // namespace opcost
