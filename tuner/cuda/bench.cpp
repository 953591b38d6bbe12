#include "tuner/cuda/bench.hpp"

#include <algorithm>

#include "graph/memory_plan.hpp"

namespace opcost {
namespace {

constexpr int64_t kGuardBytes = 4096;
constexpr int64_t kMostCopies = 32;
/// A trial this short is repeated, since a kernel's first launch is slower.
constexpr double kShortTrialUs = 300;

/// Memory holds the inputs and then the outputs, with poisoned guards on both sides of each. For a cold cache
/// there are several copies of all that, which launches take in turn, and after them an area for emptying L2.
class CudaBench : public Bench {
 public:
  CudaBench(Rig& rig, const Problem& problem, Cache cache)
      : lock_(rig.mutex),
        rig_(rig),
        harness_(rig.harness),
        problem_(problem),
        offsets_(problem.tensors.size()) {
    inputs_end_ = place(Role::input, kGuardBytes);
    copy_bytes_ = place(Role::output, inputs_end_);
    flush_bytes_ = cache == Cache::cold ? aligned(2 * rig.l2_bytes) : 0;
    copies_ = std::min(kMostCopies, 1 + flush_bytes_ / copy_bytes_);
    const int64_t bytes = copies_ * copy_bytes_ + flush_bytes_;
    if (bytes > rig.tensors.bytes()) rig.workspace.release();
    rig.tensors.reserve(bytes);
    fill_inputs();
  }

  Trial try_out(const Plan& plan, const Expectation& expectation) override {
    samplers_.clear();
    const Replay replay = timed(plan, 1);
    char* const workspace_end = workspace() + plan.workspace_bytes();
    harness_.poison(base() + inputs_end_, copy_bytes_ - inputs_end_);
    harness_.poison(rig_.workspace.data(), kGuardBytes);
    harness_.poison(workspace_end, kGuardBytes);

    Trial trial{.time_us = harness_.run_us(replay)};
    if (trial.time_us < kShortTrialUs) trial.time_us = std::min(trial.time_us, harness_.run_us(replay));

    harness_.forget_findings();
    harness_.checksum(base(), inputs_end_);
    harness_.count_unpoisoned(rig_.workspace.data(), kGuardBytes);
    harness_.count_unpoisoned(workspace_end, kGuardBytes);
    for (const Probe& probe : expectation) {
      const TensorType& type = problem_.tensors[probe.tensor];
      char* const data = base() + offsets_[probe.tensor];
      harness_.count_bad(data, type);
      harness_.count_unpoisoned(data + type.bytes(), aligned(type.bytes()) - type.bytes() + kGuardBytes);
      trial.values.push_back(harness_.gather(data, type.dtype, probe.offsets));
    }
    const Harness::Findings findings = harness_.findings();
    trial.unwritten = static_cast<int64_t>(findings.bad_elements);
    trial.strayed = findings.unpoisoned_bytes > 0 || findings.checksum != inputs_checksum_;
    if (trial.strayed) fill_inputs();
    return trial;
  }

  double sample(const Plan& plan, int launches) override {
    auto sampler = samplers_.find({&plan, launches});
    if (sampler == samplers_.end())
      sampler = samplers_.emplace(std::pair(&plan, launches), timed(plan, launches)).first;
    return harness_.run_us(sampler->second) / launches;
  }

  bool undisturbed() override { return harness_.undisturbed(); }

 private:
  [[nodiscard]] char* base(int64_t copy = 0) const { return rig_.tensors.data() + copy * copy_bytes_; }
  [[nodiscard]] char* workspace() const { return rig_.workspace.data() + kGuardBytes; }

  int64_t place(Role role, int64_t offset) {
    for (const TensorId tensor : problem_.with_role(role)) {
      offsets_[tensor] = offset;
      offset += aligned(problem_.tensors[tensor].bytes()) + kGuardBytes;
    }
    return offset;
  }

  void fill_inputs() {
    for (int64_t copy = 0; copy < copies_; ++copy) {
      harness_.poison(base(copy), inputs_end_);
      for (const TensorId input : problem_.with_role(Role::input)) {
        harness_.fill(base(copy) + offsets_[input], problem_.tensors[input], problem_.range_of(input), input);
      }
    }
    harness_.forget_findings();
    harness_.checksum(base(), inputs_end_);
    inputs_checksum_ = harness_.findings().checksum;
  }

  Replay timed(const Plan& plan, int launches) {
    const int64_t workspace_bytes = plan.workspace_bytes() + 2 * kGuardBytes;
    if (workspace_bytes > rig_.workspace.bytes()) samplers_.clear();
    rig_.workspace.reserve(workspace_bytes);
    rig_.peak_bytes = std::max(rig_.peak_bytes.load(), rig_.tensors.bytes() + rig_.workspace.bytes());

    const auto enqueue = [&] {
      std::vector<void*> pointers(offsets_.size());
      for (int launch = 0; launch < launches; ++launch) {
        std::ranges::transform(offsets_, pointers.begin(),
                               [&](int64_t offset) { return base(launch % copies_) + offset; });
        plan.launch(pointers, workspace(), harness_.stream().get());
      }
    };
    // Reading, unlike writing, leaves no dirty lines whose eviction would then be timed.
    return harness_.timed(enqueue, [&] {
      if (flush_bytes_ > 0) harness_.checksum(base(copies_), flush_bytes_);
    });
  }

  std::lock_guard<std::mutex> lock_;
  Rig& rig_;
  Harness& harness_;
  const Problem& problem_;
  std::vector<int64_t> offsets_;
  int64_t inputs_end_ = 0;
  int64_t copy_bytes_ = 0;
  int64_t copies_ = 1;
  int64_t flush_bytes_ = 0;
  uint64_t inputs_checksum_ = 0;
  std::map<std::pair<const Plan*, int>, Replay> samplers_;
};

}  // namespace

std::unique_ptr<Bench> open_bench(Rig& rig, const Problem& problem, Cache cache) {
  return std::make_unique<CudaBench>(rig, problem, cache);
}

}  // namespace opcost
