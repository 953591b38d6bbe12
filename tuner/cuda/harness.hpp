#pragma once

#include <array>
#include <span>

#include "graph/tensor.hpp"
#include "tuner/cuda/module.hpp"

namespace opcost {

/// A stream, with the kernels that set up, check and time work on it.
class Harness {
 public:
  Harness(int architecture, int64_t sm_count);
  static std::string source();

  [[nodiscard]] const Stream& stream() const { return stream_; }

  /// With the values of random_element().
  void fill(void* data, const TensorType& type, Range range, uint64_t seed) const;
  void poison(void* data, int64_t bytes) const;
  [[nodiscard]] std::vector<double> gather(void* data, DType dtype, std::span<const int64_t> offsets);

  /// One channel's sum and sum of squares.
  [[nodiscard]] std::array<double, 2> sum_channel(void* data, const TensorType& type, int64_t channel) const;

  /// What the checks since forget_findings() have found.
  struct Findings {
    uint64_t bad_elements;
    uint64_t unpoisoned_bytes;
    uint64_t checksum;
    double squared_differences;
    double squares;  ///< Of the originals.
  };
  [[nodiscard]] Findings findings() const;
  void forget_findings() const;
  void count_bad(void* data, const TensorType& type) const;
  void compare(void* data, const void* original, const TensorType& type) const;
  void count_unpoisoned(const void* data, int64_t bytes) const;
  /// Over a multiple of 16 bytes.
  void checksum(const void* data, int64_t bytes) const;

  /// A replay that times `enqueue`, after an untimed `prepare`, a pause, and an untimed `lead_in`.
  [[nodiscard]] Replay timed(const std::function<void()>& enqueue, const std::function<void()>& prepare = {},
                             const std::function<void()>& lead_in = {}) const;
  /// Times of some work when it is replayed without a pause, for about a third of a second.
  [[nodiscard]] std::vector<double> sustained_us(const Replay& work) const;
  /// Runs one, and gives its time without the stopwatch's own.
  [[nodiscard]] double run_us(const Replay& timed_replay) const;
  /// The least that a kernel adds to a graph's time.
  [[nodiscard]] double launch_us() const { return launch_us_; }

  /// Once a process has used a dozen or two streams, each kernel of a graph starts 0.18 us later on an H100,
  /// for good. Recurrent layers bring that about. This does so now, so that no time depends on what ran
  /// before it.
  void use_many_streams();

  /// Whether the GPU is ours alone, and not far below the fastest that it has been seen to run.
  bool undisturbed();

 private:
  template <class... Args>
  void launch(const char* kernel, int64_t work, Args... args) const;
  /// With the stopwatch's own time.
  [[nodiscard]] double gross_us(const Replay& timed_replay) const;
  void calibrate();

  Stream stream_;
  Stopwatch stopwatch_;
  Module module_;
  int64_t sm_count_;
  DeviceBuffer findings_;
  DeviceBuffer scratch_;
  double stopwatch_us_ = 0;
  double launch_us_ = 0;
  uint64_t fastest_megahertz_ = 0;
};

}  // namespace opcost
