#include "tuner/cuda/cudnn_descriptor.hpp"

#include <algorithm>
#include <array>

namespace opcost {
namespace {

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
  return handles;
}

}  // namespace

cudnnDataType_t cudnn_type(DType dtype) {
  constexpr std::array kTypes = {CUDNN_DATA_FLOAT, CUDNN_DATA_HALF,  CUDNN_DATA_BFLOAT16,
                                 CUDNN_DATA_UINT8, CUDNN_DATA_INT32, CUDNN_DATA_INT64};
  return kTypes.at(static_cast<size_t>(dtype));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle));
  state_->handle.reset(handle, cudnnBackendDestroyDescriptor);
}

Descriptor::Descriptor(const std::shared_ptr<void>& owner, cudnnBackendDescriptor_t handle)
    : state_(std::make_shared<State>(State{{}, {owner, handle}})) {}

Descriptor& Descriptor::set(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                            const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(Attribute name, const std::vector<Descriptor>& values) {
  if (values.empty()) return *this;
  state_->parts.append_range(values);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(values), handles_of(values).data());
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()));
  return *this;
}

int64_t Descriptor::read(Attribute name, cudnnBackendAttributeType_t type, int64_t most, void* values) const {
  int64_t found = 0;
  check(cudnnBackendGetAttribute(get(), name, type, most, &found, values));
  return found;
}

std::vector<Descriptor> Descriptor::read_descriptors(Attribute name, cudnnBackendDescriptorType_t type,
                                                     int64_t most) const {
  std::vector<Descriptor> found;
  if (most == 0) return found;
  while (std::ssize(found) < most) found.emplace_back(type);
  const int64_t filled = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(found).data());
  found.erase(found.begin() + std::min(filled, most), found.end());
  return found;
}

}  // namespace opcost
