#include "tuner/worker.hpp"

#include <csignal>
#include <thread>

#include <poll.h>
#include <unistd.h>

#include "tuner/channel.hpp"
#include "tuner/process.hpp"
#include "tuner/watch.hpp"

namespace opcost {
namespace {

constexpr int64_t kRunReferenceBudget = 2'000'000;

/// Any error that reaches this far is the worker's last word. It leaves without unwinding: other threads are
/// still at work, and the GPU may be broken.
void or_fail(Channel& channel, const std::function<void()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    channel.send(Failure{error.code(), error.what()});
  } catch (const std::exception& error) {
    channel.send(Failure{Exit::no_gpu, error.what()});
  }
  _exit(EXIT_FAILURE);
}

/// Ends the process once opcost has gone, whatever it is doing: a driver can take minutes to start.
void follow_opcost() {
  pollfd hang_up{kChildSocket, POLLRDHUP, 0};
  while (poll(&hang_up, 1, -1) < 0) {
  }
  _exit(EXIT_SUCCESS);
}

void tune(Workshop& workshop, Channel& channel, const TuneRequest& request) {
  {
    ThreadPool searches(std::clamp<size_t>(request.jobs.size(), 1, searches_at_once()));
    for (const Job& job : request.jobs) {
      searches.post([&] {
        or_fail(channel, [&] {
          if (const auto tuning = search(workshop, job, request.faults)) channel.send(*tuning);
        });
      });
    }
  }
  channel.send(TuneDone{workshop.backend.peak_bytes()});
}

struct CheckedPlan {
  std::shared_ptr<Plan> plan;
  std::string failure;
};

/// Rebuilds a stored plan and holds it to the reference once more.
CheckedPlan rebuild(Workshop& workshop, const Execution::Choice& choice) {
  const Problem problem = parse_key(choice.key);
  const Algorithm algorithm = Algorithm::parse(choice.algorithm);
  const Watch watch(choice.key, choice.algorithm, workshop.patience.build);
  const std::shared_ptr<Plan> plan = build_stored(workshop.backend, problem, algorithm);
  const Expectation expectation = expect(problem, kRunReferenceBudget);
  return {
      plan,
      judge(expectation, workshop.backend.bench(problem, Cache::warm)->try_out(*plan, expectation)).failure};
}

/// By key and algorithm. A check and the run after it share theirs.
using Rebuilt = std::map<std::pair<std::string, std::string>, std::shared_future<CheckedPlan>>;

RunReport run(Workshop& workshop, const Execution& execution, Rebuilt& rebuilt) {
  for (const Execution::Choice& choice : execution.choices) {
    auto& plan = rebuilt[{choice.key, choice.algorithm}];
    if (!plan.valid()) plan = workshop.compilers.submit([&] { return rebuild(workshop, choice); });
  }
  std::vector<std::shared_ptr<Plan>> plans;
  Names faults;
  for (const Execution::Choice& choice : execution.choices) {
    CheckedPlan checked;
    try {
      checked = rebuilt.at({choice.key, choice.algorithm}).get();
    } catch (const std::runtime_error& error) {
      throw Error(Exit::check_failed, Fault{choice.key, choice.algorithm, error.what()}.text());
    }
    plans.push_back(checked.plan);
    // The run after a check reports those of its own plans.
    if (!checked.failure.empty() && !execution.is_check)
      faults.push_back(fmt::format("{} on {}: {}", choice.algorithm, choice.key, checked.failure));
  }
  RunReport report = workshop.backend.execute(execution, plans);
  report.faults.insert_range(report.faults.begin(), faults);
  return report;
}

}  // namespace

std::shared_ptr<Plan> build_stored(Backend& backend, const Problem& problem, const Algorithm& algorithm) {
  for (const auto& library : backend.libraries(problem)) {
    if (library->name() == algorithm.library) return library->build(algorithm);
  }
  throw Refusal("its library cannot express this problem");
}

void serve(const std::function<std::unique_ptr<Backend>()>& start, Patience patience) {
  // Signals to the whole process group are opcost's to handle; it then asks the worker to stop.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
  std::thread(follow_opcost).detach();
  Channel channel(kChildSocket);
  start_watching([&](const Fault& fault) { channel.send(fault); });
  std::unique_ptr<Backend> backend;
  or_fail(channel, [&] { backend = start(); });
  Workshop workshop{*backend, patience};
  Rebuilt rebuilt;
  channel.send(backend->environment());

  while (!channel.closed()) {
    std::optional<Message> message = channel.receive(std::chrono::minutes(1));
    if (!message) continue;
    if (std::holds_alternative<Stop>(*message)) {
      workshop.stopping = true;
      continue;
    }
    if (const auto* asked = std::get_if<Floor>(&*message)) {
      channel.send(Floor{asked->key, backend->floor_us(parse_key(asked->key))});
      continue;
    }
    // On a thread of its own, so that this one notices a stop.
    std::thread([&, request = std::move(*message)] {
      or_fail(channel, [&] {
        if (const auto* jobs = std::get_if<TuneRequest>(&request)) return tune(workshop, channel, *jobs);
        channel.send(run(workshop, std::get<Execution>(request), rebuilt));
      });
    }).detach();
  }
  _exit(EXIT_SUCCESS);
}

}  // namespace opcost
