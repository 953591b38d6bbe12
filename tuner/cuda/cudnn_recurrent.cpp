// Recurrent networks, through cuDNN's RNN API: the graph API has none.

#include <array>

#include <cudnn_adv.h>
#include <fmt/format.h>

#include "graph/recurrence.hpp"
#include "tuner/cuda/cudnn_context.hpp"
#include "tuner/cuda/libraries.hpp"

namespace opcost {
namespace {

/// In the order of cuDNN's enums.
const Names kAlgorithms = {"standard", "persist_static", "persist_dynamic", "persist_static_small_h"};
const Names kCells = {"rnn_relu", "rnn_tanh", "lstm", "gru"};

using Sequences = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;
using States = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

int narrow(int64_t size) {
  if (size > INT32_MAX) throw Refusal("a size is past cuDNN's 32 bits");
  return static_cast<int>(size);
}

class RecurrentPlan : public Plan {
 public:
  RecurrentPlan(std::shared_ptr<Cudnn> cudnn, const Problem& problem, cudnnRNNAlgo_t algorithm)
      : cudnn_(std::move(cudnn)),
        r_(problem, problem.primitives[0]),
        type_(cudnn_type(problem.tensors[r_.x].dtype)),
        trains_(!r_.opaque.empty()) {
    cudnnHandle_t handle = cudnn_->building.get();
    for (int64_t row = 0; row < r_.batch; ++row) lengths_.push_back(narrow(r_.length(row)));
    device_lengths_.reserve(static_cast<int64_t>(std::span(lengths_).size_bytes()));
    const Stream stream;
    stream.upload(device_lengths_.data(), lengths_.data(), device_lengths_.bytes());
    stream.wait();

    check(cudnnRestoreDropoutDescriptor(dropout_.get(), handle, static_cast<float>(r_.dropout),
                                        cudnn_->dropout_states.data(), cudnn_->dropout_states.bytes(), 0));
    const cudnnMathType_t tensor_math = type_ == CUDNN_DATA_FLOAT ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
    check(cudnnSetRNNDescriptor_v8(
        network_.get(), algorithm, static_cast<cudnnRNNMode_t>(choose("cell", r_.cell, kCells)),
        r_.bias ? CUDNN_RNN_DOUBLE_BIAS : CUDNN_RNN_NO_BIAS,
        r_.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
        r_.skips_input ? CUDNN_SKIP_INPUT : CUDNN_LINEAR_INPUT, type_, CUDNN_DATA_FLOAT,
        problem.dtype_name() == "fp32" ? CUDNN_FMA_MATH : tensor_math, narrow(r_.features), narrow(r_.hidden),
        narrow(r_.width()), narrow(r_.layers), dropout_.get(),
        r_.lengths.empty() ? CUDNN_RNN_PADDED_IO_DISABLED : CUDNN_RNN_PADDED_IO_ENABLED));
    if (algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC)
      check(cudnnBuildRNNDynamic(handle, network_.get(), narrow(r_.batch)));
    x_ = sequences(r_.features);
    y_ = sequences(r_.directions * r_.width());
    h_ = states(r_.width());
    c_ = states(r_.hidden);

    check(cudnnGetRNNWeightSpaceSize(handle, network_.get(), &weight_bytes_));
    check(cudnnGetRNNTempSpaceSizes(handle, network_.get(), mode(), x_.get(), &workspace_bytes_,
                                    &reserve_bytes_));
    const auto require_room = [&](const char* what, size_t needed, TensorId tensor) {
      const int64_t room = problem.tensors[tensor].bytes();
      if (std::cmp_greater(needed, room))
        throw Refusal(fmt::format("needs {} bytes of {}, but has {}", needed, what, room));
    };
    require_room("weights", weight_bytes_, r_.w);
    if (trains_) require_room("reserve", reserve_bytes_, reserve());
  }

  [[nodiscard]] int64_t workspace_bytes() const override { return static_cast<int64_t>(workspace_bytes_); }

  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    const Call call{tensors, workspace, cudnn_->on(stream)};
    if (r_.pass == Pass::forward) return forward(call, r_.outputs);
    if (r_.pass == Pass::backward_data) return backward_data(call, r_.outputs);
    // cuDNN only adds to the weights' gradient.
    void* const dw = tensors[r_.outputs[0]];
    check(cudaMemsetAsync(dw, 0, weight_bytes_, static_cast<cudaStream_t>(stream)));
    check(cudnnRNNBackwardWeights_v8(call.handle, network_.get(), CUDNN_WGRAD_MODE_ADD, device_lengths(),
                                     x_.get(), tensors[r_.x], h_.get(), call.at(r_.states, 0), y_.get(),
                                     call.at(r_.opaque, 0), weight_bytes_, dw, workspace_bytes_, workspace,
                                     reserve_bytes_, tensors[reserve()]));
  }

  void prepare(std::span<void* const> tensors, void* workspace, void* stream) const override {
    const Call call{tensors, workspace, cudnn_->on(stream)};
    if (r_.pass != Pass::forward) forward(call, {r_.opaque[0]});
    if (r_.pass == Pass::backward_weights) backward_data(call, {r_.opaque[2]});
  }

 private:
  struct Call {
    std::span<void* const> tensors;
    void* workspace;
    cudnnHandle_t handle;

    /// Null past the end, which cuDNN takes as zeros or as not wanted.
    [[nodiscard]] void* at(const TensorIds& ids, size_t index) const {
      return index < ids.size() ? tensors[ids[index]] : nullptr;
    }
  };

  void forward(const Call& call, const TensorIds& outputs) const {
    check(cudnnRNNForward(call.handle, network_.get(), mode(), device_lengths(), x_.get(), call.tensors[r_.x],
                          y_.get(), call.at(outputs, 0), h_.get(), call.at(r_.states, 0), call.at(outputs, 1),
                          c_.get(), call.at(r_.states, 1), call.at(outputs, 2), weight_bytes_,
                          call.tensors[r_.w], workspace_bytes_, call.workspace, reserve_bytes_,
                          trains_ ? call.tensors[reserve()] : nullptr));
  }

  void backward_data(const Call& call, const TensorIds& outputs) const {
    check(cudnnRNNBackwardData_v8(
        call.handle, network_.get(), device_lengths(), y_.get(), call.at(r_.opaque, 0),
        call.at(r_.gradients, 0), x_.get(), call.at(outputs, 0), h_.get(), call.at(r_.states, 0),
        call.at(r_.gradients, 1), call.at(outputs, 1), c_.get(), call.at(r_.states, 1),
        call.at(r_.gradients, 2), call.at(outputs, 2), weight_bytes_, call.tensors[r_.w], workspace_bytes_,
        call.workspace, reserve_bytes_, call.tensors[reserve()]));
  }

  [[nodiscard]] cudnnForwardMode_t mode() const {
    return trains_ ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
  }
  [[nodiscard]] TensorId reserve() const { return r_.opaque.at(r_.pass == Pass::forward ? 0 : 1); }
  [[nodiscard]] const int32_t* device_lengths() const {
    return reinterpret_cast<const int32_t*>(device_lengths_.data());
  }

  [[nodiscard]] Sequences sequences(int64_t features) const {
    auto result = create<Sequences>(cudnnCreateRNNDataDescriptor);
    double padding = 0;
    check(cudnnSetRNNDataDescriptor(result.get(), type_,
                                    r_.lengths.empty() ? CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED
                                                       : CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                                    narrow(r_.steps), narrow(r_.batch), narrow(features), lengths_.data(),
                                    r_.lengths.empty() ? nullptr : &padding));
    return result;
  }

  [[nodiscard]] States states(int64_t features) const {
    auto result = create<States>(cudnnCreateTensorDescriptor);
    const std::array shape = {narrow(r_.layers * r_.directions), narrow(r_.batch), narrow(features)};
    const std::array strides = {narrow(r_.batch * features), narrow(features), 1};
    check(cudnnSetTensorNdDescriptor(result.get(), type_, shape.size(), shape.data(), strides.data()));
    return result;
  }

  std::shared_ptr<Cudnn> cudnn_;
  Recurrence r_;
  cudnnDataType_t type_;
  bool trains_;
  std::vector<int> lengths_;
  DeviceBuffer device_lengths_;
  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> dropout_ =
      create<decltype(dropout_)>(cudnnCreateDropoutDescriptor);
  Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> network_ =
      create<decltype(network_)>(cudnnCreateRNNDescriptor);
  Sequences x_, y_;
  States h_, c_;
  size_t weight_bytes_ = 0;
  size_t workspace_bytes_ = 0;
  size_t reserve_bytes_ = 0;
};

class RecurrentLibrary : public Library {
 public:
  RecurrentLibrary(std::shared_ptr<Cudnn> cudnn, Problem problem)
      : cudnn_(std::move(cudnn)), problem_(std::move(problem)) {}

  [[nodiscard]] std::string name() const override { return "cudnn-rnn"; }

  std::vector<Candidate> list(Reach reach) override {
    std::vector<Candidate> found;
    for (const std::string& algorithm : reach == Reach::suggested ? kAlgorithms : Names{}) {
      found.push_back({{name(), algorithm, {}},
                       algorithm == "persist_dynamic" ? BuildCost::heavy : BuildCost::precompiled,
                       problem_.dtype_name() == "fp32" ? Names{} : Names{"tensor_core"},
                       algorithm == "standard"});
    }
    return found;
  }

  std::vector<Candidate> neighbours(const Candidate& /*candidate*/) override { return {}; }

  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    return std::make_shared<RecurrentPlan>(
        cudnn_, problem_, static_cast<cudnnRNNAlgo_t>(choose("algorithm", algorithm.engine, kAlgorithms)));
  }

 private:
  std::shared_ptr<Cudnn> cudnn_;
  Problem problem_;
};

}  // namespace

std::shared_ptr<Library> recurrent_library(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem) {
  return problem.lead().kind() == Kind::recurrent ? std::make_shared<RecurrentLibrary>(cudnn, problem)
                                                  : nullptr;
}

}  // namespace opcost
