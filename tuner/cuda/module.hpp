#pragma once

#include <string>

#include "tuner/cuda/runtime.hpp"
#include "tuner/kernels/kernel.hpp"

namespace opcost {

/// Machine code for a compute capability such as 90. Needs no GPU.
std::string compile_cuda(const std::string& source, int architecture);

/// Compiled kernels on the GPU, with their own copy of any global variables.
class Module {
 public:
  explicit Module(std::string code);

  [[nodiscard]] const void* kernel(const char* name) const;

 private:
  std::unique_ptr<std::string> code_;
  Owned<cudaLibrary_t, cudaLibraryUnload> library_;
};

/// `arguments` holds the address of each of the kernel's parameters.
void launch_kernel(const void* kernel, const Grid& grid, cudaStream_t stream, void** arguments);

}  // namespace opcost
