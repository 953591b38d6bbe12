#include "tuner/watch.hpp"

#include <atomic>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>

#include <unistd.h>

namespace opcost {
namespace {

constexpr std::chrono::milliseconds kTick(100);

struct Watches {
  std::function<void(const Fault&)> report;
  std::mutex mutex;
  std::set<const Watch*> active;
  std::atomic<int64_t> ticks = 0;
};

Watches& watches() {
  static Watches instance;
  return instance;
}

thread_local const Watch* current = nullptr;

/// These signals go to the thread that caused them. Reporting allocates, which a damaged heap may not
/// survive; the alarm then ends the process all the same.
void on_crash(int signal) {
  constexpr unsigned kSecondsToReport = 5;
  alarm(kSecondsToReport);
  if (current != nullptr) current->blame(fmt::format("crashed: {}", sigdescr_np(signal)));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void start_watching(std::function<void(const Fault&)> report) {
  watches().report = std::move(report);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(signal, on_crash);
  std::thread([] {
    while (true) {
      std::this_thread::sleep_for(kTick);
      ++watches().ticks;
      const std::scoped_lock lock(watches().mutex);
      for (const Watch* watch : watches().active) watch->blame_if_overdue();
    }
  }).detach();
}

std::chrono::milliseconds time_awake() { return watches().ticks.load() * kTick; }

Watch::Watch(std::string key, std::string algorithm, std::chrono::duration<double> limit)
    : key_(std::move(key)), algorithm_(std::move(algorithm)), limit_(limit) {
  const std::scoped_lock lock(watches().mutex);
  watches().active.insert(this);
  current = this;
}

Watch::~Watch() {
  const std::scoped_lock lock(watches().mutex);
  watches().active.erase(this);
  current = nullptr;
}

void Watch::blame(const std::string& cause, bool hung) const {
  if (watches().report) watches().report({key_, algorithm_, cause, hung});
  _exit(EXIT_FAILURE);
}

void Watch::blame_if_overdue() const {
  if (time_awake() - start_ > limit_)
    blame(fmt::format("hung: not done after {:.0f} s", limit_.count()), true);
}

}  // namespace opcost
