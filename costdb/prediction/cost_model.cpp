#include "costdb/prediction/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace opcost {
namespace {

constexpr size_t kMostLenders = 4;
/// With this many timings of its own, a family borrows nothing.
constexpr size_t kPlenty = 3000;
/// Timings that were taken in another way are as good as those of a GPU this far off.
constexpr double kImportedDistance = 0.7;

double square(double number) { return number * number; }

/// The miss of a problem that nothing is known about.
constexpr Guess kUnknownMiss{0, 0.25};

bool is_arithmetic(size_t term) {
  return term >= static_cast<size_t>(Term::fp32) && term <= static_cast<size_t>(Term::half);
}

size_t units_of(size_t term) { return term == static_cast<size_t>(Term::fp32) ? 0 : 1; }

constexpr double kUsualShare = 0.75;

/// The share of its fp32 peak that a datasheet leads one to expect. Power grows with the cube of the clock,
/// so a board with more FLOPs for each watt must slow down by the cube root. Tensor cores follow no such
/// rule.
double expected_fp32_share(const Gpu& gpu) {
  constexpr double kBestShare = 0.9;
  constexpr double kUsualFlopsPerMicrojoule = 1e5;
  if (gpu.watts == 0) return kUsualShare;
  return std::min(kBestShare,
                  kUsualShare * std::cbrt(kUsualFlopsPerMicrojoule * gpu.watts / gpu.peak(Precision::fp32)));
}

/// The logarithm of the factor on a term by which the GPU falls short of its peak, mostly for its power
/// limit.
double throttling(const Gpu& gpu, size_t term) {
  if (!is_arithmetic(term)) return 0;
  if (const double known = gpu.sustained.at(units_of(term)); known > 0) return -std::log(known);
  const double expected = units_of(term) == 0 ? expected_fp32_share(gpu) : kUsualShare;
  // What its other units sustain says about half as much.
  const double other = gpu.sustained.at(1 - units_of(term));
  return -std::log(other > 0 ? std::sqrt(other * expected) : expected);
}

/// What is believed before any timing.
Factors first_belief(const Gpu& gpu) {
  Factors factors{{0.7, 0, 0, 0, 0.15, 0}};
  const Terms deviations = {0.6, 0.35, 0.35, 0.35, 0.2, 0.4};
  for (size_t term = 0; term < kTerms; ++term) {
    factors.mean.at(term) += throttling(gpu, term);
    factors.covariance.at(term).at(term) = gpu.has_datasheet ? square(deviations.at(term)) : 2;
  }
  return factors;
}

/// How much a factor differs between GPUs, as a variance.
double factor_drift(double distance) { return square(0.02 + 0.28 * distance / (1 + distance / 3)); }
/// More so for arithmetic, between boards of unlike power, unless it is known what both sustain.
double throttling_drift(const Gpu& a, const Gpu& b, size_t term) {
  if (!is_arithmetic(term) || a.name == b.name) return 0;
  if (a.sustained.at(units_of(term)) > 0 && b.sustained.at(units_of(term)) > 0) return 0;
  return square(0.12 * (a.watts > 0 && b.watts > 0 ? std::log(a.watts / b.watts) : 1));
}

/// And how much the miss of one problem does.
double miss_drift(double distance) { return square(0.015 + 0.22 * distance / (1 + distance / 3)); }

/// Several environments' guesses as one, in which the surest count most. Their errors are not independent, so
/// it is no surer than the best of them.
struct Blend {
  double sum = 0;
  double weights = 0;
  double least_variance = HUGE_VAL;

  void add(const Guess& guess) {
    const double weight = 1 / (guess.variance * std::sqrt(guess.variance));
    sum += weight * guess.mean;
    weights += weight;
    least_variance = std::min(least_variance, guess.variance);
  }
  [[nodiscard]] Guess result() const { return {sum / weights, least_variance}; }
};

Cost to_cost(const Forecast& answer) {
  // Problems of one model resemble each other, so a part of their misses is common to them.
  constexpr double kCommonShare = 0.08;
  return {.basis = Basis::predicted,
          .best = {.time_us = std::exp(answer.floor.mean + answer.miss.mean)},
          .doubt = {kDeviations * std::sqrt((1 - kCommonShare) * answer.miss.variance),
                    kDeviations * std::sqrt(kCommonShare * answer.miss.variance + answer.floor.variance)}};
}

/// Holds out a fifth of the samples at a time, until all or enough of them have been tested.
void cross_validate(std::vector<Sample> samples, const Factors& prior, Assessment& result) {
  constexpr size_t kFolds = 5;
  constexpr size_t kEnough = 2000;
  std::ranges::shuffle(samples, std::mt19937(1));
  std::vector<double> errors;
  for (size_t fold = 0; fold < kFolds && errors.size() < kEnough; ++fold) {
    std::vector<Sample> kept;
    for (size_t i = 0; i < samples.size(); ++i) {
      if (i % kFolds != fold) kept.push_back(samples[i]);
    }
    const FamilyFit fit(kept, prior);
    for (size_t i = fold; i < samples.size() && errors.size() < kEnough; i += kFolds) {
      const Cost cost = to_cost(fit.answer(samples[i].question));
      const double error = std::log(cost.best.time_us) - samples[i].log_us;
      errors.push_back(std::abs(std::expm1(error)));
      result.coverage += std::abs(error) <= cost.doubt.whole() ? 1 : 0;
    }
  }
  std::ranges::sort(errors);
  result.tested = errors.size();
  result.median_error = errors[errors.size() / 2];
  result.worst_tenth_error = errors[errors.size() * 9 / 10];
  result.coverage /= static_cast<double>(errors.size());
}

}  // namespace

const std::map<CostModel::Kind, std::vector<Timing>>& CostModel::Witness::all() {
  if (timings) return *timings;
  std::map<Kind, std::vector<Timing>> sorted;
  for (Timing& timing : read ? read() : std::vector<Timing>{}) {
    if (gpu.peak(precision_of(timing.problem)) > 0)
      sorted[{family_of(timing.problem), timing.cache}].push_back(std::move(timing));
  }
  return timings.emplace(std::move(sorted));
}

const std::vector<Timing>& CostModel::Witness::of(Kind kind) {
  static const std::vector<Timing> none;
  const auto found = all().find(kind);
  return found == all().end() ? none : found->second;
}

CostModel::CostModel(Evidence own, std::vector<Evidence> others) : own_{std::move(own)} {
  // A GPU that was never timed is predicted as the others were timed, and in our way if there is a choice.
  if (!own_.read) own_.imported = std::ranges::all_of(others, &Evidence::imported);
  for (Evidence& other : others) {
    // Without both datasheets, only the same GPU is any guide.
    if (!(own_.gpu.has_datasheet && other.gpu.has_datasheet) && other.gpu.name != own_.gpu.name) continue;
    const double far =
        std::hypot(distance(own_.gpu, other.gpu), other.imported == own_.imported ? 0 : kImportedDistance);
    others_.push_back({std::move(other), far});
  }
  std::ranges::stable_sort(others_, {}, &Witness::distance);
}

const CostModel::Lenders& CostModel::lenders(Kind kind) {
  if (const auto known = lenders_.find(kind); known != lenders_.end()) return known->second;
  Lenders found;
  for (Witness& other : others_) {
    if (found.size() == kMostLenders || own_.of(kind).size() >= kPlenty) break;
    std::vector<Sample> samples;
    for (const Timing& timing : other.of(kind))
      samples.push_back({ask(timing.problem, kind.second, other.gpu, {}), std::log(timing.time_us)});
    if (!samples.empty())
      found.push_back(
          {&other, &other.fits.try_emplace(kind, samples, first_belief(other.gpu)).first->second});
  }
  return lenders_[kind] = std::move(found);
}

Factors CostModel::prior(Kind kind) {
  Factors factors = first_belief(own_.gpu);
  if (lenders(kind).empty()) return factors;
  for (size_t term = 0; term < kTerms; ++term) {
    Blend blend;
    for (const auto& [witness, fit] : lenders(kind)) {
      const double variance = fit->factors().covariance.at(term).at(term) + factor_drift(witness->distance) +
                              throttling_drift(own_.gpu, witness->gpu, term);
      const double shift = throttling(own_.gpu, term) - throttling(witness->gpu, term);
      blend.add({fit->factors().mean.at(term) + shift, variance});
    }
    factors.mean.at(term) = blend.result().mean;
    factors.covariance.at(term).at(term) = blend.result().variance;
  }
  return factors;
}

Question CostModel::ask(const Problem& problem, Cache cache, const Gpu& gpu, const Lenders& lenders) {
  Blend blend;
  for (const auto& [witness, fit] : lenders) {
    if (witness->gpu.peak(precision_of(problem)) == 0) continue;
    const Guess miss = fit->answer({describe(problem, witness->gpu, cache), kUnknownMiss}).miss;
    // Another architecture has other kernels, so only a part of a miss carries over.
    blend.add({miss.mean / (1 + 0.45 * std::min(witness->distance, 1.0)),
               miss.variance + miss_drift(witness->distance)});
  }
  return {describe(problem, gpu, cache), blend.weights > 0 ? blend.result() : kUnknownMiss};
}

std::vector<Sample> CostModel::samples(Kind kind) {
  std::vector<Sample> found;
  for (const Timing& timing : own_.of(kind))
    found.push_back({ask(timing.problem, kind.second, own_.gpu, lenders(kind)), std::log(timing.time_us)});
  return found;
}

Cost CostModel::predict(const Problem& problem, Cache cache) {
  if (const Precision precision = precision_of(problem); own_.gpu.peak(precision) == 0)
    return {Basis::unsupported, "the " + own_.gpu.name + " has no " + name_of(precision)};
  const Kind kind(family_of(problem), cache);
  std::unique_lock lock(fitting_);
  if (own_.of(kind).empty() && lenders(kind).empty()) {
    return {Basis::missing, "not measured, and there is no " + name_of(kind.first) + " timing with a " +
                                name_of(cache) + " cache to predict it from"};
  }
  auto fit = own_.fits.find(kind);
  if (fit == own_.fits.end()) fit = own_.fits.try_emplace(kind, samples(kind), prior(kind)).first;
  const Lenders& lending = lenders(kind);
  lock.unlock();
  return to_cost(fit->second.answer(ask(problem, cache, own_.gpu, lending)));
}

/// From the nearest environment that has enough such timings, or else the one with the most.
std::optional<LoadFit> CostModel::fit_load(Kind kind) {
  constexpr ptrdiff_t kEnough = 16;
  const auto loaded = [&](Witness* witness) {
    return std::min(kEnough, std::ranges::count_if(witness->of(kind), [](const Timing& timing) {
                      return timing.load.l2_bytes > 0;
                    }));
  };
  Witness* best = &own_;
  for (Witness& other : others_) {
    if (loaded(best) < kEnough && loaded(&other) > loaded(best)) best = &other;
  }
  return loaded(best) > 0 ? std::optional(LoadFit(best->of(kind), best->gpu)) : std::nullopt;
}

UnderLoad CostModel::predict_load(const Problem& problem, double time_us) {
  const Kind kind(family_of(problem), Cache::warm);
  const std::scoped_lock lock(fitting_);
  if (!loads_.contains(kind)) loads_.emplace(kind, fit_load(kind));
  const std::optional<LoadFit>& fit = loads_.at(kind);
  return fit ? fit->predict(problem, time_us, own_.gpu) : UnderLoad{};
}

std::vector<Assessment> CostModel::assess() {
  constexpr size_t kFewestTested = 5;
  const std::scoped_lock lock(fitting_);
  std::vector<Assessment> all;
  for (const auto& [kind, timings] : own_.all()) {
    Assessment& result = all.emplace_back(Assessment{kind.first, kind.second, timings.size()});
    if (timings.size() >= kFewestTested) cross_validate(samples(kind), prior(kind), result);
  }
  return all;
}

}  // namespace opcost
