#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "graph/tensor.hpp"
#include "tuner/cuda/status.hpp"

namespace opcost {

cudnnDataType_t cudnn_type(DType dtype);

template <class T>
constexpr cudnnBackendAttributeType_t attribute_type() {
  if constexpr (std::is_same_v<T, int64_t>)
    return CUDNN_TYPE_INT64;
  else if constexpr (std::is_same_v<T, bool>)
    return CUDNN_TYPE_BOOLEAN;
  else if constexpr (std::is_same_v<T, char>)
    return CUDNN_TYPE_CHAR;
  else if constexpr (std::is_same_v<T, float>)
    return CUDNN_TYPE_FLOAT;
  else if constexpr (std::is_same_v<T, double>)
    return CUDNN_TYPE_DOUBLE;
  else if constexpr (std::is_same_v<T, void*>)
    return CUDNN_TYPE_VOID_PTR;
  else if constexpr (std::is_same_v<T, cudnnHandle_t>)
    return CUDNN_TYPE_HANDLE;
  else if constexpr (std::is_same_v<T, cudnnDataType_t>)
    return CUDNN_TYPE_DATA_TYPE;
  else if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>)
    return CUDNN_TYPE_CONVOLUTION_MODE;
  else if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>)
    return CUDNN_TYPE_POINTWISE_MODE;
  else if constexpr (std::is_same_v<T, cudnnReduceTensorOp_t>)
    return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  else if constexpr (std::is_same_v<T, cudnnGenStatsMode_t>)
    return CUDNN_TYPE_GENSTATS_MODE;
  else if constexpr (std::is_same_v<T, cudnnResampleMode_t>)
    return CUDNN_TYPE_RESAMPLE_MODE;
  else if constexpr (std::is_same_v<T, cudnnPaddingMode_t>)
    return CUDNN_TYPE_PADDING_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendNormMode_t>)
    return CUDNN_TYPE_NORM_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendNormFwdPhase_t>)
    return CUDNN_TYPE_NORM_FWD_PHASE;
  else if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>)
    return CUDNN_TYPE_HEUR_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendKnobType_t>)
    return CUDNN_TYPE_KNOB_TYPE;
  else if constexpr (std::is_same_v<T, cudnnBackendNumericalNote_t>)
    return CUDNN_TYPE_NUMERICAL_NOTE;
  else if constexpr (std::is_same_v<T, cudnnBackendBehaviorNote_t>)
    return CUDNN_TYPE_BEHAVIOR_NOTE;
  else
    static_assert(sizeof(T) == 0, "cuDNN has no attribute of this type");
}

/// A shared cuDNN backend descriptor, which keeps alive those that it refers to.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  /// One that `owner` made, and destroys.
  Descriptor(const std::shared_ptr<void>& owner, cudnnBackendDescriptor_t handle);

  template <class T>
  Descriptor& set(Attribute name, const T& value) {
    return set(name, attribute_type<T>(), 1, &value);
  }
  template <class T>
  Descriptor& set(Attribute name, const std::vector<T>& values) {
    return set(name, attribute_type<T>(), std::ssize(values), values.data());
  }
  Descriptor& set(Attribute name, const Descriptor& value) { return set(name, std::vector{value}); }
  Descriptor& set(Attribute name, const std::vector<Descriptor>& values);

  Descriptor& finalize();
  /// For where refusals are the rule.
  [[nodiscard]] bool try_finalize() const { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

  template <class T>
  [[nodiscard]] std::vector<T> read_all(Attribute name, int64_t most) const {
    std::vector<T> values(most);
    values.resize(read(name, attribute_type<T>(), most, values.data()));
    return values;
  }
  template <class T>
  [[nodiscard]] T read(Attribute name) const {
    T value{};
    read(name, attribute_type<T>(), 1, &value);
    return value;
  }
  [[nodiscard]] std::vector<Descriptor> read_descriptors(Attribute name, cudnnBackendDescriptorType_t type,
                                                         int64_t most) const;
  /// How many descriptors an attribute holds.
  [[nodiscard]] int64_t count(Attribute name) const {
    return read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  }

  [[nodiscard]] cudnnBackendDescriptor_t get() const {
    return static_cast<cudnnBackendDescriptor_t>(state_->handle.get());
  }

 private:
  struct State {
    std::vector<Descriptor> parts;
    std::shared_ptr<void> handle;
  };

  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  int64_t read(Attribute name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace opcost
