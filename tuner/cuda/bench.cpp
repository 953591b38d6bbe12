#include "tuner/cuda/bench.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "graph/memory_plan.hpp"

namespace opcost {
namespace {

constexpr int64_t kGuardBytes = 4096;
constexpr int64_t kMostCopies = 32;
constexpr int64_t kMostSpareBytes = 1 << 30;
/// Long turns look for a disturbance this often, since it may be over by their end.
constexpr auto kLookInterval = std::chrono::milliseconds(100);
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
    for (TensorId tensor = 0; tensor < offsets_.size(); ++tensor) {
      const bool given =
          problem.roles[tensor] == Role::input && problem.tensors[tensor].dtype != DType::opaque;
      if (problem.roles[tensor] != Role::internal) (given ? inputs_ : written_).push_back(tensor);
    }
    inputs_end_ = place(inputs_, kGuardBytes);
    copy_bytes_ = place(written_, inputs_end_);
    flush_bytes_ = cache == Cache::cold ? aligned(2 * rig.l2_bytes) : 0;
    copies_ = std::min(kMostCopies, 1 + flush_bytes_ / copy_bytes_);
    const int64_t bytes = copies_ * copy_bytes_ + flush_bytes_;
    if (bytes > rig.tensors.bytes()) rig.workspace.release();
    // What a much larger problem left behind would take the room of this one's workspace.
    if (rig.tensors.bytes() > bytes + kMostSpareBytes) rig.tensors.release();
    rig.tensors.reserve(bytes);
    fill_inputs();
  }

  Trial try_out(const Plan& plan, const Expectation& expectation) override {
    look_if_due();
    samplers_.clear();
    Trial trial = launch_checked(plan, expectation);
    if (plan.stand_in() != nullptr && !trial.strayed)
      trial.values = launch_checked(*plan.stand_in(), expectation).values;
    return trial;
  }

  double sample(const Plan& plan, int launches) override {
    look_if_due();
    // A second launch on one copy would find in L2 whatever little of it the first one touched.
    if (flush_bytes_ > 0) launches = std::min(launches, static_cast<int>(copies_));
    auto sampler = samplers_.find({&plan, launches});
    if (sampler == samplers_.end())
      sampler = samplers_.emplace(std::pair(&plan, launches), timed(plan, launches)).first;
    return harness_.run_us(sampler->second) / launches;
  }

  bool undisturbed() override { return !std::exchange(disturbed_, false) && harness_.undisturbed(); }

 private:
  void look_if_due() {
    if (std::chrono::steady_clock::now() - last_look_ < kLookInterval) return;
    disturbed_ |= !harness_.undisturbed();
    last_look_ = std::chrono::steady_clock::now();
  }

  [[nodiscard]] char* base(int64_t copy = 0) const { return rig_.tensors.data() + copy * copy_bytes_; }
  [[nodiscard]] char* workspace() const { return rig_.workspace.data() + kGuardBytes; }

  Trial launch_checked(const Plan& plan, const Expectation& expectation) {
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
    for (const TensorId tensor : written_) {
      const int64_t bytes = problem_.tensors[tensor].bytes();
      harness_.count_unpoisoned(base() + offsets_[tensor] + bytes, aligned(bytes) - bytes + kGuardBytes);
    }
    for (const Probe& probe : expectation) {
      const TensorType& type = problem_.tensors[probe.tensor];
      harness_.count_bad(base() + offsets_[probe.tensor], type);
      trial.values.push_back(harness_.gather(base() + offsets_[probe.tensor], type.dtype, probe.offsets));
    }
    const Harness::Findings findings = harness_.findings();
    trial.unwritten = static_cast<int64_t>(findings.bad_elements);
    trial.strayed = findings.unpoisoned_bytes > 0 || findings.checksum != inputs_checksum_;
    if (trial.strayed) fill_inputs();
    return trial;
  }

  /// As in a real graph, an accumulator is the output itself.
  [[nodiscard]] std::vector<void*> pointers(int64_t copy) const {
    std::vector<void*> all;
    for (const int64_t offset : offsets_) all.push_back(base(copy) + offset);
    if (const auto accumulator = problem_.accumulator()) all[*accumulator] = all.back();
    return all;
  }

  void prepare(const Plan& plan, int64_t copy) const {
    cudaStream_t stream = harness_.stream().get();
    if (const auto accumulator = problem_.accumulator()) {
      check(cudaMemcpyAsync(base(copy) + offsets_.back(), base(copy) + offsets_[*accumulator],
                            problem_.tensors.back().bytes(), cudaMemcpyDeviceToDevice, stream));
    }
    plan.prepare(pointers(copy), workspace(), stream);
  }

  int64_t place(const TensorIds& tensors, int64_t offset) {
    for (const TensorId tensor : tensors) {
      offsets_[tensor] = offset;
      offset += aligned(problem_.tensors[tensor].span_bytes()) + kGuardBytes;
    }
    return offset;
  }

  void fill_inputs() {
    for (int64_t copy = 0; copy < copies_; ++copy) {
      harness_.poison(base(copy), inputs_end_);
      for (const TensorId input : inputs_) {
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
      for (int launch = 0; launch < launches; ++launch)
        plan.launch(pointers(launch % copies_), workspace(), harness_.stream().get());
    };
    return harness_.timed(enqueue, [&] {
      for (int64_t copy = 0; copy < std::min<int64_t>(copies_, launches); ++copy) prepare(plan, copy);
      // Reading, unlike writing, leaves no dirty lines whose eviction would then be timed.
      if (flush_bytes_ > 0) harness_.checksum(base(copies_), flush_bytes_);
    });
  }

  std::lock_guard<std::mutex> lock_;
  Rig& rig_;
  Harness& harness_;
  const Problem& problem_;
  std::vector<int64_t> offsets_;
  TensorIds inputs_;
  TensorIds written_;  ///< Outputs, and the opaque inputs that a plan prepares for itself.
  int64_t inputs_end_ = 0;
  int64_t copy_bytes_ = 0;
  int64_t copies_ = 1;
  int64_t flush_bytes_ = 0;
  uint64_t inputs_checksum_ = 0;
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  bool disturbed_ = false;
  std::map<std::pair<const Plan*, int>, Replay> samplers_;
};

}  // namespace

std::unique_ptr<Bench> open_bench(Rig& rig, const Problem& problem, Cache cache) {
  return std::make_unique<CudaBench>(rig, problem, cache);
}

}  // namespace opcost
