#include "tuner/cuda/harness.hpp"

#include <algorithm>
#include <cmath>

#include "embedded/harness.cuh.hpp"
#include "tuner/kernels/source.hpp"
#include "tuner/race.hpp"

namespace opcost {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kBlocksPerSm = 8;
constexpr int64_t kScratchBytes = 1 << 16;
constexpr int kPoison = 0xff;

}  // namespace

std::string Harness::source() { return source_preamble() + std::string(embedded::kHarness); }

Harness::Harness(int architecture, int64_t sm_count)
    : module_(compile_cuda(source(), architecture)), sm_count_(sm_count) {
  findings_.reserve(sizeof(Findings));
  scratch_.reserve(kScratchBytes);
  calibrate();
}

template <class... Args>
void Harness::launch(const char* kernel, int64_t work, Args... args) const {
  std::array<void*, sizeof...(Args)> arguments = {&args...};
  const Grid grid =
      work == 0 ? Grid{} : Grid{std::min(ceil_div(work, kThreads), kBlocksPerSm * sm_count_), kThreads};
  launch_kernel(module_.kernel(kernel), grid, stream_.get(), arguments.data());
}

void Harness::fill(void* data, const TensorType& type, Range range, uint64_t seed) const {
  launch("fill", type.span(), type.dtype, data, type.span(), static_cast<float>(range.low),
         static_cast<float>(range.high), seed, range.row_stride, range.rows);
}

void Harness::poison(void* data, int64_t bytes) const {
  check(cudaMemsetAsync(data, kPoison, bytes, stream_.get()));
}

std::vector<double> Harness::gather(void* data, DType dtype, std::span<const int64_t> offsets) {
  std::vector<float> values(offsets.size());
  scratch_.reserve(2 * static_cast<int64_t>(offsets.size_bytes()));
  char* gathered = scratch_.data() + offsets.size_bytes();
  stream_.upload(scratch_.data(), offsets.data(), offsets.size_bytes());
  launch("gather", std::ssize(offsets), dtype, data, scratch_.data(), std::ssize(offsets), gathered);
  stream_.download(values.data(), gathered, std::span(values).size_bytes());
  return {values.begin(), values.end()};
}

std::array<double, 2> Harness::sum_channel(void* data, const TensorType& type, int64_t channel) const {
  std::array<double, 2> sums{};
  const int64_t count = type.elements() / type.shape[1];
  stream_.upload(scratch_.data(), sums.data(), sizeof sums);
  launch("sum_channel", count, type.dtype, data, count, std::max<int64_t>(1, type.strides[1]), type.shape[1],
         channel, scratch_.data());
  stream_.download(sums.data(), scratch_.data(), sizeof sums);
  return sums;
}

Harness::Findings Harness::findings() const {
  Findings found{};
  stream_.download(&found, findings_.data(), sizeof found);
  return found;
}

void Harness::forget_findings() const {
  check(cudaMemsetAsync(findings_.data(), 0, sizeof(Findings), stream_.get()));
}

void Harness::count_bad(void* data, const TensorType& type) const {
  launch("count_bad", type.span(), type.dtype, data, type.span(),
         findings_.data() + offsetof(Findings, bad_elements));
}

void Harness::compare(void* data, const void* original, const TensorType& type) const {
  // Below its normal range, fp16 rounds to a fixed step.
  const float resolution = type.dtype == DType::fp16 ? 0x1p-22F : 0;
  launch("compare", type.span(), type.dtype, data, original, type.span(), resolution,
         findings_.data() + offsetof(Findings, squared_differences));
}

void Harness::count_unpoisoned(const void* data, int64_t bytes) const {
  launch("count_unpoisoned", bytes, data, bytes, findings_.data() + offsetof(Findings, unpoisoned_bytes));
}

void Harness::checksum(const void* data, int64_t bytes) const {
  launch("checksum", bytes / 16, data, bytes / 16, findings_.data() + offsetof(Findings, checksum));
}

Replay Harness::timed(const std::function<void()>& enqueue, const std::function<void()>& prepare,
                      const std::function<void()>& lead_in) const {
  // The GPU starts on a graph while the host is still submitting it. A short wait lets the host get ahead.
  constexpr uint64_t kLeadNs = 10'000;
  return {stream_, [&] {
            if (prepare) prepare();
            launch("yardstick", 0, kLeadNs, scratch_.data());
            if (lead_in) lead_in();
            stopwatch_.time(stream_, enqueue);
          }};
}

double Harness::gross_us(const Replay& timed_replay) const {
  timed_replay.launch(stream_);
  stream_.wait();
  return stopwatch_.elapsed_us();
}

double Harness::run_us(const Replay& timed_replay) const {
  return std::max(launch_us_, gross_us(timed_replay) - stopwatch_us_);
}

std::vector<double> Harness::sustained_us(const Replay& work) const {
  constexpr double kWarmUpUs = 100'000;
  constexpr double kSampleUs = 10'000;
  constexpr double kTimingUs = 3'000'000;
  constexpr size_t kSamples = 21;
  const auto time_us = [&](double replays) {
    // One more ahead of the stopwatch keeps the GPU busy while the others are submitted.
    work.launch(stream_);
    stopwatch_.time(stream_, [&] {
      for (int i = 0; i < replays; ++i) work.launch(stream_);
    });
    stream_.wait();
    return stopwatch_.elapsed_us() / replays;
  };
  const double rough_us = time_us(std::ceil(kWarmUpUs / std::max(time_us(1), 10.0)));
  std::vector<double> samples;
  do {
    samples.push_back(time_us(std::ceil(kSampleUs / std::max(rough_us, 10.0))));
  } while (samples.size() < kSamples && rough_us * static_cast<double>(samples.size()) < kTimingUs);
  return samples;
}

/// The time of n empty kernels is a line: its slope is a launch, and the rest is the stopwatch.
void Harness::calibrate() {
  constexpr int kMany = 33;
  constexpr int kSamples = 31;
  undisturbed();  // Also brings an idle GPU up to speed.
  const auto time_of = [&](int launches) {
    const Replay replay = timed([&] {
      for (int i = 0; i < launches; ++i) launch("nothing", 0);
    });
    std::vector<double> samples(kSamples);
    std::ranges::generate(samples, [&] { return gross_us(replay); });
    return median(samples);
  };
  const double one_us = time_of(1);
  const double many_us = time_of(kMany);
  launch_us_ = (many_us - one_us) / (kMany - 1);
  stopwatch_us_ = one_us - launch_us_;
}

void Harness::use_many_streams() {
  const std::array<Stream, 40> streams;
  for (const Stream& other : streams) launch_kernel(module_.kernel("nothing"), {}, other.get(), nullptr);
  for (const Stream& other : streams) other.wait();
  calibrate();
}

bool Harness::undisturbed() {
  // Longer than a process's turn on a shared GPU, which is about 2 ms.
  constexpr uint64_t kWatchNs = 2'500'000;
  constexpr uint64_t kLongestGapNs = 100'000;
  launch("yardstick", 0, kWatchNs, scratch_.data());
  std::array<uint64_t, 2> seen{};
  stream_.download(seen.data(), scratch_.data(), sizeof seen);
  const auto [gap_ns, megahertz] = seen;
  if (gap_ns > kLongestGapNs) return false;
  fastest_megahertz_ = std::max(fastest_megahertz_, megahertz);
  // Power capping takes up to a third off the clock and is normal. A thermal slowdown halves it or worse.
  return 5 * megahertz > 3 * fastest_megahertz_;
}

}  // namespace opcost
