#include "tuner/cuda/bench.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "tuner/race.hpp"

namespace opcost {
namespace {

constexpr int64_t kGuardBytes = 4096;
constexpr int64_t kMostCopies = 32;
constexpr int64_t kMostSpareBytes = 1 << 30;
/// Long turns look for a disturbance this often, since it may be over by their end.
constexpr auto kLookInterval = std::chrono::milliseconds(100);
/// A trial this short is repeated, since a kernel's first launch is slower.
constexpr double kShortTrialUs = 300;
constexpr size_t kColdSamples = 3;
constexpr int kSustainedLaunches = 8;

/// Memory holds the inputs and then the outputs, with poisoned guards on both sides of each. For a cold cache
/// there are several copies of all that, which launches take in turn.
class CudaBench : public Bench {
 public:
  CudaBench(Rig& rig, const Problem& problem, Cache cache)
      : lock_(rig.mutex),
        rig_(rig),
        harness_(rig.harness),
        problem_(problem),
        is_cold_(cache == Cache::cold),
        offsets_(problem.tensors.size()) {
    for (TensorId tensor = 0; tensor < offsets_.size(); ++tensor) {
      const bool given =
          problem.roles[tensor] == Role::input && problem.tensors[tensor].dtype != DType::opaque;
      if (problem.roles[tensor] != Role::internal) (given ? inputs_ : written_).push_back(tensor);
    }
    inputs_end_ = place(inputs_, kGuardBytes);
    copy_bytes_ = place(written_, inputs_end_);
    if (is_cold_) copies_ = std::min(kMostCopies, 1 + 2 * rig.l2_bytes / copy_bytes_);
    const int64_t bytes = copies_ * copy_bytes_;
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
    if (is_cold_) launches = std::min(launches, static_cast<int>(copies_));
    auto sampler = samplers_.find({&plan, launches});
    if (sampler == samplers_.end())
      sampler = samplers_.emplace(std::pair(&plan, launches), timed(plan, launches)).first;
    return harness_.run_us(sampler->second) / launches;
  }

  /// In a graph, about half of what a step displaces from L2 has yet to be written back.
  UnderLoad time_cold(const Plan& plan) override {
    const auto after = [&](const std::function<void()>& lead_in) {
      const Replay replay = timed(plan, 1, lead_in);
      std::vector<double> samples(kColdSamples);
      std::ranges::generate(samples, [&] { return harness_.run_us(replay); });
      return median(samples);
    };
    const double warm_us = after([&] {
      launch(plan, 0);
      launch(plan, 0);
    });
    const double clean_us = after([&] { read_filler(); });
    const double dirty_us = after([&] { write_filler(); });
    return {(clean_us + dirty_us) / 2 - warm_us, rig_.l2_bytes};
  }

  double sustained_us(const Plan& plan) override {
    rig_.workspace.reserve(plan.workspace_bytes() + 2 * kGuardBytes);
    const Replay several(harness_.stream(), [&] {
      for (int i = 0; i < kSustainedLaunches; ++i) launch(plan, 0);
    });
    return median(harness_.sustained_us(several)) / kSustainedLaunches;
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

  void launch(const Plan& plan, int64_t copy) const {
    plan.launch(pointers(copy), workspace(), harness_.stream().get());
  }
  void read_filler() const { harness_.checksum(rig_.filler.data(), rig_.filler.bytes()); }
  void write_filler() const {
    const int64_t count = rig_.filler.bytes() / size_of(DType::int64);
    harness_.fill(rig_.filler.data(), TensorType::packed(DType::int64, {count}), {0, 1e9}, 0);
  }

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
      const int64_t bytes = problem_.tensors[tensor].span_bytes();
      harness_.count_unpoisoned(base() + offsets_[tensor] + bytes, aligned(bytes) - bytes + kGuardBytes);
    }
    // The gaps of an output that is part of a larger tensor must keep their poison.
    int64_t gaps = 0;
    for (const Probe& probe : expectation) {
      const TensorType& type = problem_.tensors[probe.tensor];
      gaps += type.span() - type.elements();
      harness_.count_bad(base() + offsets_[probe.tensor], type);
      trial.values.push_back(values_of(probe));
    }
    const Harness::Findings findings = harness_.findings();
    trial.unwritten = static_cast<int64_t>(findings.bad_elements) - gaps;
    trial.strayed =
        trial.unwritten < 0 || findings.unpoisoned_bytes > 0 || findings.checksum != inputs_checksum_;
    if (trial.strayed) fill_inputs();
    return trial;
  }

  std::vector<double> values_of(const Probe& probe) {
    std::vector<double> values =
        harness_.gather(base() + offsets_[probe.tensor], problem_.tensors[probe.tensor].dtype, probe.offsets);
    for (size_t i = 0; probe.summed && i < values.size(); ++i) {
      const auto [sum, squares] = harness_.sum_channel(base() + offsets_[*probe.summed],
                                                       problem_.tensors[*probe.summed], probe.offsets[i]);
      values[i] =
          probe.squares ? values[i] / squares - 1 : (values[i] - sum) / (std::abs(sum) + std::sqrt(squares));
    }
    return values;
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

  Replay timed(const Plan& plan, int launches, const std::function<void()>& lead_in = {}) {
    const int64_t workspace_bytes = plan.workspace_bytes() + 2 * kGuardBytes;
    if (workspace_bytes > rig_.workspace.bytes()) samplers_.clear();
    rig_.workspace.reserve(workspace_bytes);
    rig_.peak_bytes =
        std::max(rig_.peak_bytes.load(), rig_.tensors.bytes() + rig_.workspace.bytes() + rig_.filler.bytes());

    const auto enqueue = [&] {
      for (int i = 0; i < launches; ++i) launch(plan, i % copies_);
    };
    return harness_.timed(
        enqueue,
        [&] {
          for (int64_t copy = 0; copy < std::min<int64_t>(copies_, launches); ++copy) prepare(plan, copy);
          // Reading, unlike writing, leaves no dirty lines whose eviction would then be timed.
          if (is_cold_) read_filler();
        },
        lead_in);
  }

  std::scoped_lock<std::mutex> lock_;
  Rig& rig_;
  Harness& harness_;
  const Problem& problem_;
  bool is_cold_;
  std::vector<int64_t> offsets_;
  TensorIds inputs_;
  TensorIds written_;  ///< Outputs, and the opaque inputs that a plan prepares for itself.
  int64_t inputs_end_ = 0;
  int64_t copy_bytes_ = 0;
  int64_t copies_ = 1;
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
