#include "tuner/cuda/cudnn_context.hpp"

#include <cudnn_ops.h>

#include "tuner/cuda/libraries.hpp"

namespace opcost {

cudnnHandle_t Cudnn::on(void* stream) const {
  check(cudnnSetStream(launching.get(), static_cast<cudaStream_t>(stream)));
  return launching.get();
}

std::shared_ptr<Cudnn> start_cudnn() {
  auto cudnn =
      std::make_shared<Cudnn>(Cudnn{create<Cudnn::Handle>(cudnnCreate), create<Cudnn::Handle>(cudnnCreate)});
  size_t bytes = 0;
  check(cudnnDropoutGetStatesSize(cudnn->building.get(), &bytes));
  cudnn->dropout_states.reserve(static_cast<int64_t>(bytes));
  const Stream stream;
  const auto dropout =
      create<Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor>>(cudnnCreateDropoutDescriptor);
  check(cudnnSetDropoutDescriptor(dropout.get(), cudnn->on(stream.get()), 0.5, cudnn->dropout_states.data(),
                                  bytes, 0));
  stream.wait();
  check(cudnnSetStream(cudnn->launching.get(), nullptr));
  return cudnn;
}

std::shared_ptr<Cudnn> describe_cudnn(const std::string& device_json, int architecture) {
  const std::vector<char> text(device_json.c_str(), device_json.c_str() + device_json.size() + 1);
  Descriptor device(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  device.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, text).finalize();
  return std::make_shared<Cudnn>(Cudnn{.described_device = device, .described_architecture = architecture});
}

std::string cudnn_version() { return version_text(cudnnGetVersion()); }

}  // namespace opcost
