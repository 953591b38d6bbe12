#include "tuner/tune.hpp"

#include <algorithm>
#include <set>

#include "tuner/kernels/kernel.hpp"

namespace opcost {
namespace {

/// The jobs that need measuring. Those with no time at all come first, so that runs which are cut short get
/// on towards a total; and then the largest, so that no long one is left to run alone at the end.
std::vector<Job> lacking(const Store& store, const Environment& environment, const std::vector<Job>& jobs,
                         const TuneOptions& options, size_t& known) {
  std::set<std::pair<std::string, Cache>> seen;
  std::multimap<std::pair<bool, int64_t>, Job, std::greater<>> by_urgency;
  for (const Job& job : jobs) {
    if (!seen.emplace(job.key, job.cache).second) continue;
    const Problem problem = parse_key(job.key);
    const auto stored = if_current(problem, store.find(environment.id(), job.key, job.cache));
    // A problem that did not fit is tried again, since memory may have been freed.
    if (!options.force && stored && stored->failure.empty() && stored->effort >= options.effort) {
      ++known;
    } else {
      by_urgency.emplace(std::pair(!stored, problem.bytes()), job);
    }
  }
  std::vector<Job> result;
  for (const auto& entry : by_urgency) result.push_back(entry.second);
  return result;
}

/// What a stopped search has found must not hide a deeper tuning.
bool is_step_back(const Store& store, const Environment& environment, const Tuning& tuning) {
  const auto stored =
      if_current(parse_key(tuning.key), store.find(environment.id(), tuning.key, tuning.cache));
  return stored && stored->failure.empty() && stored->effort > tuning.effort;
}

}  // namespace

TuneSummary tune(WorkerProcess& worker, Store& store, const std::vector<Job>& jobs,
                 const TuneOptions& options) {
  TuneSummary summary;
  TuneRequest request{options.effort, lacking(store, worker.environment(), jobs, options, summary.known), {}};
  const size_t total = request.jobs.size();
  if (total == 0) return summary;

  worker.send(request);
  bool stopping = false;
  while (true) {
    if (options.on_progress(summary.measured, total) && !std::exchange(stopping, true)) worker.send(Stop{});
    const std::optional<Message> message = worker.receive(std::chrono::milliseconds(50));
    if (!message) continue;
    if (const auto* tuning = std::get_if<Tuning>(&*message)) {
      const bool whole = tuning->effort == options.effort;
      if (!whole && is_step_back(store, worker.environment(), *tuning)) continue;
      store.add(worker.environment(), *tuning);
      ++summary.measured;
      summary.candidates += tuning->measurements.size();
      std::erase_if(request.jobs, [&](const Job& job) {
        return whole && job.key == tuning->key && job.cache == tuning->cache;
      });
    } else if (const auto* fault = std::get_if<Fault>(&*message)) {
      options.on_fault(*fault);
      if (stopping) break;
      request.faults.push_back(*fault);
      worker.restart();
      worker.send(request);
    } else {
      summary.peak_bytes = std::get<TuneDone>(*message).peak_bytes;
      break;
    }
  }
  summary.stopped = !request.jobs.empty();
  return summary;
}

}  // namespace opcost
