#pragma once

#include <optional>

#include "tuner/cuda/cudnn_descriptor.hpp"
#include "tuner/cuda/runtime.hpp"

namespace opcost {

/// What all uses of cuDNN in a process share.
class Cudnn {
 public:
  using Handle = Owned<cudnnHandle_t, cudnnDestroy>;

  /// The handle that launches, set to a stream.
  [[nodiscard]] cudnnHandle_t on(void* stream) const;

  Handle building;  ///< Only tells cuDNN which GPU is meant, so all threads share it.
  Handle launching;
  /// The random generators of recurrent dropout. Seeding them runs a long kernel, so it is done before any
  /// timing.
  DeviceBuffer dropout_states;

  // In place of the above, where the GPU is only described.
  std::optional<Descriptor> described_device;
  int described_architecture = 0;
};

}  // namespace opcost
