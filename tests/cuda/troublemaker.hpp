#pragma once

#include <array>
#include <chrono>

#include "tuner/cuda/backend.hpp"
#include "tuner/cuda/module.hpp"

namespace opcost::test {

/// Kernels that misbehave, on the first GPU.
class Troublemaker {
 public:
  static constexpr const char* kSource = R"(
      extern "C" __global__ void store(volatile int* address) { *address = 1; }
      extern "C" __global__ void spin(long long nanoseconds) {
        long long start = 0, now = 0;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        while (now - start < nanoseconds);
      })";

  void store_to_null(cudaStream_t stream) const { launch<void*>(store_, nullptr, stream); }
  void spin(std::chrono::nanoseconds time, cudaStream_t stream) const { launch(spin_, time.count(), stream); }

 private:
  template <class Argument>
  static void launch(const void* kernel, Argument argument, cudaStream_t stream) {
    std::array<void*, 1> arguments = {&argument};
    launch_kernel(kernel, Grid{}, stream, arguments.data());
  }

  Module module_{compile_cuda(kSource, chip_at_hand().architecture)};
  const void* store_ = module_.kernel("store");
  const void* spin_ = module_.kernel("spin");
};

}  // namespace opcost::test
