#include "tuner/cuda/cudnn_attention.hpp"

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

#include "graph/attention.hpp"
#include "tuner/cuda/cudnn_translator.hpp"

namespace opcost {
namespace {

namespace fe = cudnn_frontend;
using FrontendTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

void require(fe::error_t status) {
  if (status.is_bad()) throw Refusal(split(status.get_message(), '\n').front().substr(0, 200));
}

class AttentionGraph : public fe::graph::Graph {
 public:
  AttentionGraph(const Cudnn& cudnn, const Problem& problem) : types_(problem.tensors) {
    set_io_data_type(fe::detail::convert_from_cudnn_type(cudnn_type(types_[0].dtype)));
    set_intermediate_data_type(fe::DataType_t::FLOAT).set_compute_data_type(fe::DataType_t::FLOAT);
    if (cudnn.described_device) set_sm_version(cudnn.described_architecture);
    const Primitive& primitive = problem.primitives[0];
    const Attention a(problem, primitive);
    std::vector<FrontendTensor> results;
    if (a.backward) {
      const auto gradients =
          sdpa_backward(input(a.q), input(a.k), input(a.v), input(a.o), input(*a.o_gradient),
                        input(*a.log_sums), settings<fe::graph::SDPA_backward_attributes>(a));
      results.assign(gradients.begin(), gradients.end());
    } else {
      auto forward = settings<fe::graph::SDPA_attributes>(a).set_generate_stats(a.log_sums.has_value());
      // Each implementation numbers its engines anew, and a stand-in without dropout must have the same ones.
      if (a.seed) forward.set_implementation(fe::AttentionImplementation_t::COMPOSITE);
      const auto outputs = sdpa(input(a.q), input(a.k), input(a.v), forward);
      results.assign(outputs.begin(), outputs.end());
    }
    for (size_t i = 0; i < primitive.outputs.size(); ++i)
      describe(*results[i], primitive.outputs[i]).set_output(true);
    require(validate());
    require(build_operation_graph(cudnn.building.get()));
  }

  [[nodiscard]] cudnnBackendDescriptor_t descriptor() const { return operation_graph->get_raw_desc(); }

  [[nodiscard]] std::unordered_map<int64_t, void*> bind(std::span<void* const> tensors) const {
    std::unordered_map<int64_t, void*> pointers;
    for (size_t i = 0; i < bound_.size(); ++i) pointers[static_cast<int64_t>(i) + 1] = tensors[bound_[i]];
    return pointers;
  }

 private:
  fe::graph::Tensor_attributes& describe(fe::graph::Tensor_attributes& target, TensorId id) {
    const TensorType& type = types_[id];
    bound_.push_back(id);
    return target.set_uid(std::ssize(bound_))
        .set_dim(type.shape)
        .set_stride(type.is_packed(Layout::nchw) ? packed_strides(type.shape, Layout::nchw)
                                                 : strides_without_zeros(type))
        .set_data_type(fe::detail::convert_from_cudnn_type(cudnn_type(type.dtype)));
  }

  FrontendTensor input(TensorId id) {
    fe::graph::Tensor_attributes attributes;
    return tensor(describe(attributes, id));
  }

  template <class Settings>
  Settings settings(const Attention& attention) {
    Settings result;
    result.set_attn_scale(static_cast<float>(attention.scale)).set_causal_mask(attention.causal);
    if (attention.mask) result.set_bias(input(*attention.mask));
    // One number serves as both the generator's seed and its offset.
    if (attention.dropout > 0)
      result.set_dropout(static_cast<float>(attention.dropout), input(*attention.seed),
                         input(*attention.seed));
    return result;
  }

  std::vector<TensorType> types_;
  TensorIds bound_;  ///< The problem's tensor for each unique id, from 1.
};

class AttentionPlan : public Plan {
 public:
  AttentionPlan(std::shared_ptr<Cudnn> cudnn, const Problem& problem, int64_t engine,
                const std::map<cudnnBackendKnobType_t, int64_t>& knobs)
      : cudnn_(std::move(cudnn)), graph_(*cudnn_, problem) {
    std::unordered_map<fe::KnobType_t, int64_t> choices;
    for (const auto& [type, value] : knobs) choices[fe::convert_from_backend_knob_type(type)] = value;
    require(graph_.create_execution_plan(engine, choices));
    require(graph_.check_support());
    require(graph_.build_plans());
  }

  [[nodiscard]] int64_t workspace_bytes() const override { return graph_.get_workspace_size(); }

  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    auto pointers = graph_.bind(tensors);
    require(graph_.execute(cudnn_->on(stream), pointers, workspace));
  }

 private:
  std::shared_ptr<Cudnn> cudnn_;
  AttentionGraph graph_;
};

}  // namespace

std::optional<Descriptor> attention_graph(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem) {
  if (problem.tensors[0].dtype == DType::fp32) return std::nullopt;
  try {
    const auto graph = std::make_shared<AttentionGraph>(*cudnn, problem);
    return Descriptor(graph, graph->descriptor());
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

std::shared_ptr<Plan> attention_plan(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem,
                                     int64_t engine, const std::map<cudnnBackendKnobType_t, int64_t>& knobs) {
  return std::make_shared<AttentionPlan>(cudnn, problem, engine, knobs);
}

}  // namespace opcost
