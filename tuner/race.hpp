// The rules of a race between candidates, as pure functions over numbers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "costdb/measurement.hpp"

namespace opcost {

double median(std::vector<double> samples);
/// An estimate of the standard deviation that ignores outliers.
double spread(const std::vector<double>& samples);

/// How carefully a race is run.
struct Care {
  size_t least_samples;
  size_t most_samples;
  double precision;  ///< Sampling may stop once the median is known to within this share.
  double sample_us;  ///< How long one sample keeps the GPU busy.
  double budget_us;  ///< For each candidate that is not among the fastest, and only wins under some limit.
  bool drops_losers;
};

Care care_for(Effort effort);

struct Entrant {
  double trial_us = 0;  ///< From its first, single launch: rough, and good only until there are samples.
  std::vector<double> samples;
  int64_t workspace_bytes = 0;
  bool deterministic = true;
  bool always_sampled = false;

  [[nodiscard]] double time_us() const { return samples.empty() ? trial_us : median(samples); }
};

/// How many launches in a row make one sample.
int launches_for(double time_us, const Care& care);

/// For each entrant, whether another is clearly faster and is allowed under every limit that it is.
std::vector<bool> beaten(std::span<const Entrant> entrants);

/// The entrants that need another sample. The race is over when there are none.
std::vector<size_t> due(std::span<const Entrant> entrants, const Care& care);

}  // namespace opcost
