#pragma once

#include <functional>
#include <vector>

#include "costdb/store.hpp"
#include "tuner/worker_process.hpp"

namespace opcost {

struct TuneOptions {
  Effort effort = Effort::normal;
  bool force = false;  ///< Measure even what the database has.
  /// Asked several times a second, with how many of the problems to measure are stored. True stops the
  /// tuning.
  std::function<bool(size_t done, size_t total)> on_progress = [](size_t, size_t) { return false; };
  std::function<void(const Fault&)> on_fault = [](const Fault&) {};
};

struct TuneSummary {
  size_t known = 0;     ///< Distinct problems that needed no measuring.
  size_t measured = 0;  ///< Those that were measured and stored.
  size_t candidates = 0;
  bool stopped = false;  ///< Before all were measured at the effort asked for.
  int64_t peak_bytes = 0;
};

/// Measures the jobs that the store lacks at this effort, and stores each as soon as it is done.
TuneSummary tune(WorkerProcess& worker, Store& store, const std::vector<Job>& jobs,
                 const TuneOptions& options);

}  // namespace opcost
