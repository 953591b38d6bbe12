#pragma once

#include <memory>

#include "tuner/backend.hpp"
#include "tuner/kernels/kernel.hpp"

namespace opcost {

struct Rig;

class GpuBackend : public Backend {
 public:
  virtual Rig& rig() = 0;
};

Chip chip_at_hand();

/// On the first GPU that CUDA shows. Throws an Error with the reason where there is none to use.
std::unique_ptr<GpuBackend> start_cuda_backend();

}  // namespace opcost
