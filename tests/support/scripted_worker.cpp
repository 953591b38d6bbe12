// A worker for a GPU that does not exist. Each problem has the same candidates, with times that are fixed
// multiples of the problem's size. The environment variable SCRIPT lists the troubles to act out.

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>

#include <unistd.h>

#include "tuner/worker.hpp"

namespace opcost {
namespace {

using namespace std::chrono_literals;

bool scripted(std::string_view trouble) {
  const char* script = std::getenv("SCRIPT");
  return script != nullptr && std::string_view(script).contains(trouble);
}

/// As Ctrl-Z and `fg` do, for longer than this worker's patience.
void suspend() {
  if (std::system(fmt::format("kill -STOP {0}; sleep 1.5; kill -CONT {0}", getpid()).c_str()) != 0)
    std::abort();
  std::this_thread::sleep_for(150ms);
}

struct ScriptedPlan : Plan {
  explicit ScriptedPlan(Algorithm chosen) : algorithm(std::move(chosen)) {}

  [[nodiscard]] int64_t workspace_bytes() const override { return algorithm.engine == "lean" ? 0 : 1 << 20; }
  void launch(std::span<void* const> /*tensors*/, void* /*workspace*/, void* /*stream*/) const override {}

  [[nodiscard]] double factor() const {
    if (algorithm.engine == "knobbed")
      return 2 + 0.25 * static_cast<double>(std::abs(algorithm.knobs.at("tile") - 3));
    const std::map<std::string, double> factors = {
        {"first", 4}, {"lean", 8}, {"atomic", 2.4}, {"compiled", 3}};
    return factors.contains(algorithm.engine) ? factors.at(algorithm.engine) : 0.5;
  }

  Algorithm algorithm;
};

struct ScriptedLibrary : Library {
  [[nodiscard]] std::string name() const override { return "cudnn"; }

  std::vector<Candidate> list(Reach reach) override {
    if (reach == Reach::rest) return {{{name(), "knobbed", {{"tile", 1}}}}, {{name(), "refused", {}}}};
    std::vector<Candidate> found = {{{name(), "first", {}}, BuildCost::precompiled, {}, true},
                                    {{name(), "atomic", {}}, BuildCost::precompiled, {"nondeterministic"}},
                                    {{name(), "lean", {}}},
                                    {{name(), "wrong", {}}},
                                    {{name(), "compiled", {}}, BuildCost::heavy}};
    for (const char* trouble : {"segfault", "sticky", "hang", "killed", "infinite"}) {
      if (scripted(trouble)) found.push_back({{name(), trouble, {}}});
    }
    return found;
  }

  std::vector<Candidate> neighbours(const Candidate& candidate) override {
    if (candidate.algorithm.knobs.empty()) return {};
    return {{candidate.algorithm.with("tile", candidate.algorithm.knobs.at("tile") + 1)}};
  }

  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    if (algorithm.engine == "refused") throw Refusal("not supported");
    if (algorithm.engine == "segfault") std::raise(SIGSEGV);
    if (algorithm.engine == "compiled" && scripted("slow compiler")) std::this_thread::sleep_for(1h);
    if (algorithm.engine == "compiled" && scripted("suspended")) suspend();
    return std::make_shared<ScriptedPlan>(algorithm);
  }
};

double unit_us(const Problem& problem) { return 100 + static_cast<double>(problem.bytes() % 100); }

struct ScriptedBench : Bench {
  ScriptedBench(std::mutex& gpu, const Problem& problem) : lock(gpu), unit(unit_us(problem)) {}

  Trial try_out(const Plan& plan, const Expectation& expectation) override {
    const std::string& engine = dynamic_cast<const ScriptedPlan&>(plan).algorithm.engine;
    if (scripted("no memory") || (scripted("little memory") && plan.workspace_bytes() > 0))
      throw Refusal(std::string(kDoesNotFit));
    if (engine == "atomic" && scripted("suspended")) suspend();
    if (engine == "killed") std::raise(SIGKILL);
    if (engine == "sticky" && scripted("update meanwhile")) std::ofstream("updated").flush();
    if (engine == "sticky") throw Breakdown("an illegal memory access");
    if (engine == "hang") std::this_thread::sleep_for(1h);
    Trial trial{.time_us = sample(plan, 1)};
    for (const Probe& probe : expectation) trial.values.push_back(probe.values);
    if (engine == "wrong" || scripted("all wrong")) trial.values[0][0] += 1e3;
    if (engine == "infinite") trial.values[0][0] = HUGE_VAL;
    return trial;
  }

  double sample(const Plan& plan, int /*launches*/) override {
    return unit * dynamic_cast<const ScriptedPlan&>(plan).factor() * (disturbed ? 3 : 1);
  }

  UnderLoad time_cold(const Plan& /*plan*/) override {
    return scripted("small cache") ? UnderLoad{10, 64} : UnderLoad{};
  }
  double sustained_us(const Plan& plan) override { return sample(plan, 1); }

  bool undisturbed() override { return !std::exchange(disturbed, scripted("always busy")); }

  std::scoped_lock<std::mutex> lock;
  double unit;
  bool disturbed = scripted("busy");
};

struct ScriptedBackend : Backend {
  ScriptedBackend() {
    if (!scripted("slow start")) return;
    fmt::print(stderr, "starting\n");
    std::this_thread::sleep_for(1h);
  }

  [[nodiscard]] Environment environment() const override {
    // A device called "other" is another model.
    const char* device = std::getenv("CUDA_VISIBLE_DEVICES");
    const bool other = device != nullptr && std::string_view(device) == "other";
    return {.gpu = other ? "Other GPU" : "Scripted GPU",
            .sm_count = 4,
            .memory_bytes = 1 << 30,
            .driver = scripted("new driver") || updated ? "2.0" : "1.0",
            .cuda = scripted("new CUDA") ? "13.1" : "13.0",
            .cudnn = scripted("upgraded") ? "9.2.0" : "9.1.0",
            .cublas = scripted("new cuBLAS") ? "13.1.0" : "13.0.0",
            .method = scripted("new method") ? 2 : 1};
  }
  [[nodiscard]] double floor_us(const Problem& problem) const override {
    return unit_us(problem) / (scripted("far") ? 100 : 1);
  }
  [[nodiscard]] int64_t peak_bytes() const override { return 0; }

  std::vector<std::shared_ptr<Library>> libraries(const Problem& /*problem*/) override {
    return {std::make_shared<ScriptedLibrary>()};
  }

  std::unique_ptr<Bench> bench(const Problem& problem, Cache /*cache*/) override {
    if (scripted("talkative"))
      fmt::print(stderr, "device {}: {}\n", std::getenv("CUDA_VISIBLE_DEVICES"), to_key(problem));
    if (problem.bytes() > environment().memory_bytes) throw Refusal("does not fit the GPU");
    return std::make_unique<ScriptedBench>(gpu, problem);
  }

  RunReport execute(const Execution& execution, const std::vector<std::shared_ptr<Plan>>& plans) override {
    RunReport report;
    for (const Execution::Launch& launch : execution.launches) {
      report.run_us += bench(parse_key(execution.choices[launch.choice].key), Cache::warm)
                           ->sample(*plans[launch.choice], 1);
    }
    return report;
  }

  std::mutex gpu;
  bool updated = scripted("update meanwhile") && std::filesystem::exists("updated");
};

}  // namespace
}  // namespace opcost

int main() {
  using namespace opcost;
  Patience patience{
      .launch = scripted("hang") ? 1s : 600s, .compile = scripted("impatient") ? 100ms : 600s, .quiet = 1ms};
  if (scripted("suspended")) patience = {.launch = 3s, .compile = 250ms};
  serve([] { return std::make_unique<ScriptedBackend>(); }, patience);
}
