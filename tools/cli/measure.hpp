#pragma once

#include "tools/cli/costs.hpp"
#include "tuner/tune.hpp"

namespace opcost {

/// What `tune` and `op` share: it gathers problems, and measures them with progress, a time limit and Ctrl-C.
class Measurer {
 public:
  void want(const std::vector<Program>& programs, Cache cache);
  /// Returns the costs of the GPU at hand.
  Costs measure(const Options& options);
  /// The field `tuning`.
  [[nodiscard]] Json json() const;

 private:
  std::vector<Job> jobs_;
  TuneSummary summary_;
  double seconds_ = 0;
};

}  // namespace opcost
