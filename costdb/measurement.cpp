#include "costdb/measurement.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

namespace opcost {

std::string Environment::id() const {
  return fingerprint(fmt::format("{}|{}|{}|{}", gpu, sm_count, versions(), method));
}

std::string Environment::versions() const {
  return fmt::format("driver {}, CUDA {}, cuDNN {}, cuBLAS {}", driver, cuda, cudnn, cublas);
}

bool Measurement::deterministic() const { return !std::ranges::contains(notes, "nondeterministic"); }

bool Limits::admit(const Measurement& measurement) const {
  return measurement.ok() && measurement.workspace_bytes <= workspace_bytes &&
         (measurement.deterministic() || !deterministic);
}

const Measurement* best_of(const Tuning& tuning, const Limits& limits) {
  // The same order as the best_costs view.
  const auto rank = [](const Measurement& m) { return std::tie(m.time_us, m.workspace_bytes, m.algorithm); };
  const Measurement* best = nullptr;
  for (const Measurement& measurement : tuning.measurements) {
    if (limits.admit(measurement) && (best == nullptr || rank(measurement) < rank(*best)))
      best = &measurement;
  }
  return best;
}

}  // namespace opcost
