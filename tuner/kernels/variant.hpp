#pragma once

#include <optional>
#include <string>
#include <vector>

#include "costdb/measurement.hpp"
#include "tuner/algorithm.hpp"
#include "tuner/kernels/space.hpp"

namespace opcost {

constexpr std::string_view kOwnLibrary = "opcost";

/// The knobs of our kernel.
struct Variant {
  int64_t threads = 0;  ///< In a block.
  int64_t across = 0;   ///< How many kept positions a block covers. Its other threads share the loop.
  int64_t unroll = 0;   ///< Loads that a thread has in flight for each input.
  /// Blocks for each multiprocessor, which split the loop between them. With 0, a reduction is not split,
  /// and other work is split until each thread loops once.
  int64_t blocks = 0;

  static Variant of(const Algorithm& algorithm);

  [[nodiscard]] int64_t along() const { return threads / across; }
  [[nodiscard]] int64_t tiles(const Space& space) const {
    return (space.steps(space.kept) + across - 1) / across;
  }
  /// The blocks that share one tile's loop.
  [[nodiscard]] int64_t splits(const Space& space, int sm_count) const;
};

/// Named with a hash of its source, so that changing the kernel retires its times.
Algorithm algorithm_of(const Space& space, const Variant& variant);

std::vector<Variant> suggested_variants(const Space& space, int sm_count);
std::vector<Variant> neighbouring_variants(const Space& space, const Variant& variant);

/// The tuning, unless it timed a kernel of ours that has since changed.
std::optional<Tuning> if_current(const Problem& problem, std::optional<Tuning> tuning);

}  // namespace opcost
