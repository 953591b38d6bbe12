#include "tools/cli/measure.hpp"

#include <csignal>
#include <iostream>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "costdb/in_graph.hpp"

namespace opcost {
namespace {

using Clock = std::chrono::steady_clock;

volatile std::sig_atomic_t interrupted = 0;

/// The first signal stops the tuning in good order. A second ends the process, which loses nothing stored.
void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

/// One line that is rewritten on a terminal, and a line now and then in a log.
class Progress {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  void show(size_t done, size_t total) {
    const double now = seconds();
    if (now - shown_at_ < (terminal_ ? 0.2 : 5)) return;
    shown_at_ = now;
    std::string text = fmt::format("Measured {}{} problems in {:.0f} s", done,
                                   total > 0 ? fmt::format(" of {}", total) : "", now);
    if (done > 0 && done < total) {
      text += fmt::format(", about {:.0f} s left",
                          now * static_cast<double>(total - done) / static_cast<double>(done));
    }
    clear();
    std::cerr << text << (terminal_ ? "" : "\n");
  }

  void clear() const { std::cerr << (terminal_ ? "\r\033[K" : ""); }

 private:
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
};

}  // namespace

std::vector<Job> Measurer::next_jobs(const Costs& costs, const FloorOf& floor_us, Effort effort) const {
  std::vector<Job> jobs;
  for (const auto& entry : wanted_) {
    const Cache cache = entry.second;
    const auto known = [&](const KeyedProblem& problem) { return costs.known(problem, cache); };
    for (const Want& want : wanted(*entry.first, known, floor_us))
      jobs.push_back({want.key, cache, want.thorough ? effort : Effort::quick});
  }
  return jobs;
}

/// A shard cannot know which alternatives the other shards' times rule out, so it takes its part of all that
/// `next_jobs` might ever ask for.
std::vector<Job> Measurer::every_job(Effort effort) const {
  std::vector<Job> jobs;
  for (const auto& [programs, cache] : wanted_) {
    for (const Program& program : *programs) {
      for (const size_t problem : program.used_problems())
        jobs.push_back({program.problems[problem].key, cache, effort});
      for (const Alternative& alternative : program.alternatives) {
        for (const Step& step : alternative.setup)
          jobs.push_back({program.problems[step.problem].key, cache, Effort::quick});
        for (const Step& step : alternative.steps)
          jobs.push_back({program.problems[step.problem].key, cache, effort});
      }
    }
  }
  return jobs;
}

bool Measurer::wants_full_load(const Options& options, const std::optional<Shard>& shard,
                               bool stopped) const {
  if (next_round_) return options.cache() == Cache::warm;
  if (stopped || (shard && shard->index != 0)) return false;
  return std::ranges::any_of(
      wanted_, [](const auto& entry) { return entry.first->front().recipe && entry.second == Cache::warm; });
}

void Measurer::measure_on(Crew& crew, const Options& options, Effort effort,
                          const std::optional<Shard>& shard) {
  TuneOptions settings{options.force};
  WorkerProcess& worker = crew.front();
  Store store = Store::open_or_create(options.database());
  store.check_label(worker.environment(), options.label);

  Progress progress;
  double limit_s = options.time_limit_s.value_or(HUGE_VAL);
  settings.on_progress = [&](size_t done, size_t total) {
    // Rounds go on for as long as there is time.
    progress.show(done, next_round_ ? 0 : total);
    return interrupted != 0 || progress.seconds() >= limit_s;
  };
  settings.on_fault = [&](const Fault& fault) {
    progress.clear();
    print_message(fault.text() + ". Going on without it.");
  };
  catch_interrupts();
  Tuner tuner(crew, store, settings);
  if (shard) {
    tuner.measure(shard->share_of(every_job(effort)));
  } else if (next_round_) {
    tuner.measure([&] { return next_round_(worker.environment()); });
  } else {
    const FloorOf floor_us = [&](const KeyedProblem& problem) { return tuner.floor_us(problem.key); };
    tuner.measure([&] { return next_jobs({options, worker.environment()}, floor_us, effort); });
  }
  // It comes last and alone, since the GPU needs a while to speed up again.
  if (wants_full_load(options, shard, tuner.summary().stopped)) {
    if (next_round_) {
      // Rounds end by running out of time, and a worker that has been stopped takes no more work.
      limit_s = HUGE_VAL;
      worker.restart();
    }
    tuner.measure({Job{full_load().key}});
  }
  summary_ = tuner.summary();
  seconds_ = progress.seconds();
  progress.clear();

  print_message(fmt::format("Measured {} problems ({} candidates) in {:.1f} s; {} were already in {}.",
                            summary_.measured, summary_.candidates, seconds_, summary_.known,
                            options.database().string()));
  if (summary_.stopped && !next_round_)
    print_message(fmt::format(
        "Stopped early. What was measured is kept, and the same command {}.",
        options.force ? "without --force measures only what has no time at all" : "goes on from there"));
  if (summary_.crowded > 0) {
    print_message(fmt::format(
        "Another process holds the GPU's memory, so {} problems may lack their fastest candidate. The same "
        "command measures them again.",
        summary_.crowded));
  }
  if (!options.label.empty()) store.set_label(worker.environment(), options.label);
}

void Measurer::measure_each(const Options& options, const std::function<void(const Costs&)>& on_measured) {
  const auto effort = parse_enum<Effort>("--effort", options.effort);
  const auto shard = options.shard.empty() ? std::nullopt : std::optional(Shard::parse(options.shard));
  std::vector<Crew> crews = start_crews(options.worker(), options.devices);
  if (crews.size() > 1 && !options.label.empty())
    reject("--label names one environment, but --devices has {} kinds of GPU", crews.size());
  Options rest = options;
  for (Crew& crew : crews) {
    measure_on(crew, rest, effort, shard);
    if (rest.time_limit_s) *rest.time_limit_s -= seconds_;
    on_measured({options, crew.front().environment()});
  }
}

Costs Measurer::measure(const Options& options) {
  std::optional<Costs> result;
  measure_each(options, [&](const Costs& costs) { result.emplace(costs); });
  return *result;
}

Json Measurer::json() const {
  return {{"tuning",
           {{"measured", summary_.measured},
            {"known", summary_.known},
            {"candidates", summary_.candidates},
            {"crowded", summary_.crowded},
            {"seconds", seconds_},
            {"stopped", summary_.stopped},
            {"peak_gpu_bytes", summary_.peak_bytes}}}};
}

}  // namespace opcost
