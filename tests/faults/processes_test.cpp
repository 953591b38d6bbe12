// Processes that are killed, and many that share one database.

#include <array>
#include <csignal>
#include <deque>
#include <random>
#include <thread>

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "costdb/sql.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/tune.hpp"

namespace opcost::test {
namespace {

using Clock = std::chrono::steady_clock;

/// A copy of this process that does some work. It and all that it starts print into one pipe.
class Fork {
 public:
  explicit Fork(const std::function<void()>& work) {
    std::array<int, 2> ends{};
    id_ = pipe(ends.data()) == 0 ? fork() : -1;
    if (id_ < 0) throw std::system_error(errno, std::generic_category());
    if (id_ == 0) run(work, ends[1]);
    close(ends[1]);
    pipe_ = ends[0];
  }
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;
  ~Fork() { close(pipe_); }

  /// Waits until it has printed this many characters in all, or it and all that it started have ended.
  const std::string& await(size_t characters) {
    constexpr int kPatienceMs = 120'000;
    for (char letter = 0; said_.size() < characters; said_ += letter) {
      pollfd readable{pipe_, POLLIN, 0};
      if (poll(&readable, 1, kPatienceMs) != 1)
        throw std::runtime_error("a process hangs, or was left behind");
      if (read(pipe_, &letter, 1) != 1) break;
    }
    return said_;
  }

  /// Both give all that was printed.
  std::string finish() {
    await(SIZE_MAX);
    waitpid(id_, nullptr, 0);
    return said_;
  }
  std::string kill() {
    ::kill(id_, SIGKILL);
    return finish();
  }

 private:
  [[noreturn]] static void run(const std::function<void()>& work, int output) {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output, stream);
    try {
      work();
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}", error.what());
    }
    _exit(EXIT_SUCCESS);
  }

  pid_t id_ = 0;
  int pipe_ = -1;
  std::string said_;
};

std::string relu_key(size_t size) { return fmt::format("relu fp32[{0}] -> fp32[{0}]", size); }

class Processes : public testing::Test {
 protected:
  [[nodiscard]] Fork start(const std::string& arguments) const {
    const std::string script =
        fmt::format("cd '{}' && export OPCOST_DB=costs.db && {}", sandbox.path("").string(), arguments);
    return Fork([&] { execlp("sh", "sh", "-c", script.c_str(), nullptr); });
  }

  /// Of a query, once the database has opened and passed its check.
  [[nodiscard]] int64_t count(const std::string& rows) const {
    const std::optional<Store> store = Store::open(database);
    if (!store) return 0;
    store->check();
    return SQLite::Database(database.string()).execAndGet("SELECT count(*) FROM " + rows).getInt64();
  }

  void pause_for_up_to(Clock::duration most) { std::this_thread::sleep_for(most * (random() % 1000) / 1000); }

  /// Kills a command at random moments of its run, and gives the number of measurements that each left.
  std::set<int64_t> left_by_killing(const std::string& arguments) {
    const Clock::time_point began = Clock::now();
    start("exec bin/opcost " + arguments).finish();
    const Clock::duration whole_run = Clock::now() - began;
    std::set<int64_t> left = {count("measurements")};
    for (int kill = 0; kill < 20; ++kill) {
      remove(database);
      Fork command = start("exec bin/opcost " + arguments);
      pause_for_up_to(whole_run);
      command.kill();
      left.insert(count("measurements"));
    }
    return left;
  }

  Sandbox sandbox{Sandbox::Worker::scripted};
  std::filesystem::path database = sandbox.path("costs.db");
  std::mt19937 random{1};
};

TEST_F(Processes, AKilledTunerLosesNothingThatItReportedAndLeavesNoWorker) {
  constexpr size_t kJobs = 5;
  std::vector<Job> jobs;
  for (size_t size = 1; size <= kJobs; ++size) jobs.push_back({relu_key(size)});
  const auto tune = [&] {
    Store store = Store::open_or_create(database);
    Crew crew;
    crew.emplace_back(WorkerCommand{sandbox.path("bin/opcost-worker")});
    size_t reported = 0;
    const auto report = [&](size_t done, size_t /*total*/) {
      for (; reported < done; ++reported) fmt::print(stderr, "+");
      return false;
    };
    Tuner(crew, store, {.force = true, .on_progress = report}).measure(jobs);
  };
  int64_t stored = 0;
  for (int kill = 0; kill < 200; ++kill) {
    // Now and then it starts afresh, and is killed while it creates the file.
    const bool afresh = kill % 10 == 0;
    if (afresh) {
      remove(database);
      stored = 0;
    }
    Fork tuner(tune);
    tuner.await(afresh ? 0 : random() % kJobs);
    pause_for_up_to(std::chrono::milliseconds(20));
    const std::string reports = tuner.kill();
    ASSERT_EQ(reports, std::string(reports.size(), '+'));
    const int64_t before = std::exchange(stored, count("tunings"));
    ASSERT_GE(stored, before + std::ssize(reports));
    ASSERT_EQ(count("measurements"), 4 * stored) << "a tuning has only some of its candidates";
  }
}

TEST_F(Processes, AKilledTuneGoesOnToTheSameTotal) {
  const std::string tune = "opcost tune small.yaml --json --optimize none --effort quick";
  const Json whole = sandbox.run(tune + " --db whole.db").json();
  for (int kill = 0; kill < 10; ++kill) {
    Fork tuner = start("CUDA_VISIBLE_DEVICES=0 SCRIPT=talkative exec bin/" + tune);
    tuner.await(random() % 3000);
    tuner.kill();
  }
  EXPECT_EQ(sandbox.run(tune).json()["total_us"], whole["total_us"]);
  EXPECT_EQ(count("tunings"), whole["tuning"]["measured"]);
}

TEST_F(Processes, AWorkerThatIsStillStartingEndsWithOpcost) {
  Fork tuner = start("SCRIPT='slow start' exec bin/opcost tune small.yaml");
  tuner.await(1);
  EXPECT_EQ(tuner.kill(), "starting\n");
}

TEST_F(Processes, TheDriverOfAClusterEndsWithOpcost) {
  sandbox.write("python", "#!/bin/sh\n[ $2 = -c ] || { echo driving; exec sleep 300; }\n");
  Fork tuner =
      start("chmod +x python; TMPDIR=. OPCOST_PYTHON=./python exec bin/opcost tune small.yaml --ray auto");
  tuner.await(1);
  EXPECT_EQ(tuner.kill(), "driving\n");
}

TEST_F(Processes, AKilledImportOrMergeAddsAllOrNothing) {
  constexpr int64_t kLines = 3000;
  std::string csv = "gpu,key,time_us\n";
  for (size_t size = 1; size <= kLines; ++size) csv += fmt::format("A,{},5\n", relu_key(size));
  sandbox.write("times.csv", csv);
  ASSERT_EQ(sandbox.run("opcost import times.csv --db other.db").code, 0);
  for (const char* command : {"import times.csv", "merge other.db"}) {
    remove(database);
    std::set<int64_t> left = left_by_killing(command);
    left.erase(0);
    EXPECT_THAT(left, testing::ElementsAre(kLines)) << command;
  }
}

constexpr size_t kCandidates = 5;

void write_tunings(const std::filesystem::path& database, size_t writer, size_t count) {
  Store store = Store::open_or_create(database);
  Tuning tuning;
  for (size_t i = 0; i < kCandidates; ++i) tuning.measurements.push_back({fmt::format("cudnn:{}", i), "", 1});
  // They all write the same problems, and each two the same environment.
  const Environment environment{.gpu = fmt::format("GPU {}", writer / 2)};
  for (size_t size = 1; size <= count; ++size) {
    tuning.key = relu_key(size);
    store.add(environment, tuning);
  }
  store.set_label(environment, environment.gpu);
}

/// Reads until it has seen so many tunings that count, each of them whole.
void read_tunings(const std::filesystem::path& database, size_t count) {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(1);
  for (size_t seen = 0; seen < count; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (Clock::now() > deadline) reject("a reader saw only {} tunings", seen);
    const std::optional<Store> store = Store::open(database);
    if (!store) continue;
    const size_t before = std::exchange(seen, 0);
    for (const StoredEnvironment& stored : store->environments()) {
      for (const Tuning& winner : store->winners(stored.environment.id(), {})) {
        const Tuning found = store->find(stored.environment.id(), winner.key, Cache::warm).value();
        if (found.measurements.size() != kCandidates) reject("a reader saw a part of a tuning");
        ++seen;
      }
    }
    if (seen < before) reject("a tuning has gone");
  }
}

TEST_F(Processes, EightWritersAndEightReadersShareAFileThatTheyRaceToCreate) {
  constexpr size_t kEach = 8;
  for (const size_t tunings : {1, 1, 1, 1, 1, 30}) {
    remove_all(sandbox.path("new"));
    database = sandbox.path("new/folder/costs.db");
    const Clock::time_point together = Clock::now() + std::chrono::milliseconds(50);
    std::deque<Fork> all;
    for (size_t i = 0; i < 2 * kEach; ++i) {
      all.emplace_back([&] {
        std::this_thread::sleep_until(together);
        i < kEach ? write_tunings(database, i, tunings) : read_tunings(database, tunings * kEach / 2);
      });
    }
    for (Fork& one : all) EXPECT_EQ(one.finish(), "");
    EXPECT_EQ(count("measurements"), kEach * tunings * kCandidates);
    EXPECT_EQ(count("environments WHERE label = gpu"), kEach / 2);
  }
}

TEST_F(Processes, TwoFilesAreMergedIntoEachOtherAtOnce) {
  constexpr size_t kRounds = 20;
  const std::array files = {database, sandbox.path("other.db")};
  for (const auto& file : files) Store::open_or_create(file);
  std::deque<Fork> both;
  for (const size_t own : {0, 1}) {
    both.emplace_back([&] {
      for (size_t round = 0; round < kRounds; ++round) {
        write_tunings(files.at(1 - own), own, 1);
        Store::open_or_create(files.at(own)).merge(Store::open(files.at(1 - own)).value());
      }
    });
  }
  for (Fork& one : both) EXPECT_EQ(one.finish(), "");
  EXPECT_EQ(sandbox.run("opcost merge other.db").code, 0);
  EXPECT_EQ(count("tunings"), 2 * kRounds);
}

}  // namespace
}  // namespace opcost::test
