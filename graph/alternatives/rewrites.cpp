#include "graph/alternatives/rewrites.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "graph/window.hpp"

namespace opcost {
namespace {

constexpr int64_t kTensorCoreBytes = 16;

}  // namespace

Primitive Rewriter::maker(TensorId tensor) const {
  const std::optional<size_t> writer = uses_.writer(tensor);
  return writer ? program_.primitives_of(program_.steps[*writer]).back() : Primitive{};
}

void Rewriter::fold_batch_norm(Draft& draft) {
  std::vector<Primitive>& all = draft.primitives;
  if (all.size() < 2 || all[0].kind() != Kind::conv || !draft.kept.empty()) return;
  const bool biased = all.size() > 2 && all[1].is("add");
  const Primitive norm = all[biased ? 2 : 1];
  if (!norm.is("batch_norm_infer")) return;
  // What comes before the norm will no longer exist, so nothing after it may read that.
  for (const Primitive& later : std::span(all).subspan(biased ? 3 : 2)) {
    if (std::ranges::count(later.inputs, all[0].outputs[0]) +
            std::ranges::count(later.inputs, norm.inputs[0]) >
        0)
      return;
  }
  const TensorId w = all[0].inputs[1];
  TensorIds vectors(norm.inputs.begin() + 1, norm.inputs.end());
  if (biased) vectors.push_back(all[1].inputs[1]);
  const TensorType per_channel = type(vectors[0]);
  if (!uses_.is_constant(w) || !std::ranges::all_of(vectors, [&](TensorId vector) {
        return uses_.is_constant(vector) && type(vector) == per_channel.as(type(vector).dtype);
      })) {
    return;
  }

  Shape column(per_channel.rank(), 1);
  column[0] = per_channel.elements();
  for (TensorId& vector : vectors)
    vector = program_.add_view(vector, TensorType::packed(type(vector).dtype, column));
  std::vector<Primitive> folding;
  const auto apply = [&](const char* function, const TensorIds& inputs,
                         std::optional<TensorType> result = {}) {
    const TensorId output = result ? program_.add_tensor(*result) : internal(type(inputs[0]));
    folding.push_back({&primitive_named(function), inputs, {output}, {}});
    return output;
  };
  const TensorId inverse = apply("rsqrt", {vectors[3]});
  folding.back().attributes["value"] = {norm.number("eps")};
  const TensorId gain = apply("mul", {vectors[0], inverse});
  const TensorId centre = biased ? apply("sub", {vectors[2], vectors[4]}) : vectors[2];
  const TensorId bias =
      apply("sub", {vectors[1], apply("mul", {centre, gain})}, TensorType::packed(type(w).dtype, column));
  all[0].inputs[1] = apply("mul", {w, gain}, type(w));
  draft.setup.push_back(program_.make_step(folding));

  all.erase(all.begin() + 1, all.begin() + (biased ? 2 : 1));
  all[1] = {&primitive_named("add"),
            {all[0].outputs[0], program_.add_view(bias, per_channel.as(type(w).dtype))},
            norm.outputs,
            {}};
  draft.changes.emplace_back("batch norm folded");
}

void Rewriter::add_zero_bias(Draft& draft) {
  std::vector<Primitive>& all = draft.primitives;
  if (all[0].kind() != Kind::conv || is_depthwise(all[0], type(all[0].inputs[1]).shape)) return;
  const TensorType result = type(all[0].outputs[0]);
  Shape channels(result.rank(), 1);
  channels[1] = result.shape[1];
  auto after = all.begin() + 1;
  for (; after != all.end() && after->is("add"); ++after) {
    if (type(after->inputs[1]).shape == channels) return;
  }
  const TensorId zeros = program_.add_tensor(TensorType::packed(result.dtype, channels));
  draft.setup.push_back(program_.make_step({{&primitive_named("zeros"), {}, {zeros}, {}}}));
  const TensorId unbiased = internal(result);
  const TensorId biased = std::exchange((after - 1)->outputs[0], unbiased);
  all.insert(after, {&primitive_named("add"), {unbiased, zeros}, {biased}, {}});
}

void Rewriter::recompute_mask(Draft& draft) {
  std::vector<Primitive>& all = draft.primitives;
  if (all.size() < 2 || !all.back().is("batch_norm_grad")) return;
  Primitive& mask = all[all.size() - 2];
  // Among the many values of fp32, a few lie so near zero that no check could say on which side they belong.
  if ((!mask.is("relu_grad") && !mask.is("relu6_grad")) || type(mask.inputs[1]).dtype == DType::fp32) return;
  const Primitive activation = maker(mask.inputs[1]);
  if (activation.info == nullptr || !activation.is(mask.info->op) || activation.outputs[0] != mask.inputs[1])
    return;
  const Primitive norm = maker(activation.inputs[0]);
  if (norm.info == nullptr || !norm.is("batch_norm") || norm.outputs[0] != activation.inputs[0] ||
      norm.outputs[1] != all.back().inputs[3]) {
    return;
  }
  mask.inputs[1] = internal(type(mask.inputs[1]));
  const Primitive again{&primitive_named("batch_norm_again"),
                        {norm.inputs[0], norm.inputs[1], norm.inputs[2], norm.outputs[1], norm.outputs[2]},
                        {mask.inputs[1]},
                        {}};
  all.insert(all.begin(), again);
  draft.changes.emplace_back("mask recomputed");
}

void Rewriter::sum_in_convolution(Draft& draft) {
  std::vector<Primitive>& all = draft.primitives;
  if (all.size() < 2 || all[0].kind() != Kind::conv || !all[1].is("batch_norm")) return;
  const TensorId y = all[0].outputs[0];
  // A variance from such sums loses digits that only fp32 data has.
  if (all[0].attributes.contains("groups") || type(y).dtype == DType::fp32 ||
      !type(y).is_packed(Layout::nhwc))
    return;
  const TensorType each = type(all[1].inputs[1]);
  const TensorIds sums = {program_.add_tensor(each), program_.add_tensor(each)};
  // cuDNN's fast engines sum the result before it is rounded.
  all[0].outputs = {internal(type(y))};
  draft.steps.push_back(program_.make_step({all[0],
                                            {&primitive_named("copy"), all[0].outputs, {y}, {}},
                                            {&primitive_named("statistics"), all[0].outputs, sums, {}}}));
  all.erase(all.begin());
  all[0].info = &primitive_named("batch_norm_of_sums");
  all[0].inputs.append_range(sums);
  draft.changes.emplace_back("statistics in the convolution");
}

TensorId Rewriter::rearranged(Draft& draft, TensorId tensor, const TensorType& result,
                              const Attributes& attributes) {
  // It reads either layout, and so makes a conversion needless.
  const Primitive copy = maker(tensor);
  if (copy.info != nullptr && is_conversion(program_, copy) && copy.outputs[0] == tensor)
    tensor = copy.inputs[0];
  const Step fresh = program_.make_step(
      {{&primitive_named("space_to_depth"), {tensor}, {program_.add_tensor(result)}, attributes}});
  const Step& step = rearrangements_.try_emplace({tensor, fresh.problem}, fresh).first->second;
  const bool constant =
      uses_.is_constant(tensor) || (!draft.setup.empty() && draft.setup.back().arguments.back() == tensor);
  (constant ? draft.setup : draft.steps).push_back(step);
  return step.arguments.back();
}

bool Rewriter::move_stride_to_channels(Draft& draft) {
  Primitive& conv = draft.primitives[0];
  if (!is_conv(conv.kind()) || conv.attributes.contains("groups") || conv.attributes.contains("dilation"))
    return false;
  const ConvTensors old = conv_tensors(conv);
  const TensorType x = type(old.x);
  const TensorType y = type(old.y);
  const int64_t unit = kTensorCoreBytes / size_of(x.dtype);
  const bool has_tensor_cores = x.dtype != DType::fp32 || conv.attributes.contains("tf32");
  if (!has_tensor_cores || x.shape[1] % unit == 0 || !y.is_packed(Layout::nhwc)) return false;

  Window window = window_of(conv, type(old.w).shape);
  if (!std::ranges::equal(window.stride, window.kernel, std::less_equal{})) return false;
  Shape input = {x.shape[0], ceil_div(x.shape[1] * element_count(window.stride), unit) * unit};
  Shape filter = {y.shape[1], input[1]};
  for (size_t s = 0; s < window.rank(); ++s) {
    filter.push_back(ceil_div(window.kernel[s], window.stride[s]));
    input.push_back(y.shape[s + 2] + filter.back() - 1);
  }
  if (static_cast<double>(x.elements()) * static_cast<double>(input[1]) > kMaxElements) return false;
  window.after = window.before;
  const Attributes of_input = window.attributes();
  Attributes of_filter = of_input;
  of_filter.erase("padding");

  const auto moved = [&](TensorId tensor) {
    return TensorType::packed(x.dtype, tensor == old.x ? input : filter, Layout::nhwc);
  };
  // The tensor on the convolution's far side stays, even where it is also its input.
  for (size_t i = conv.kind() == Kind::conv ? 0 : 1; i < 2; ++i) {
    const TensorId tensor = conv.inputs[i];
    conv.inputs[i] = rearranged(draft, tensor, moved(tensor), tensor == old.x ? of_input : of_filter);
  }
  std::erase_if(conv.attributes, [](const auto& entry) { return entry.first != "tf32"; });
  if (conv.kind() != Kind::conv) {
    const TensorId gradient = conv.outputs[0];
    conv.outputs = {program_.add_tensor(moved(gradient))};
    draft.steps.push_back(program_.make_step({conv}));
    conv = {&primitive_named("space_to_depth_grad"),
            conv.outputs,
            {gradient},
            gradient == old.x ? of_input : of_filter};
  }
  draft.changes.emplace_back(element_count(window.stride) > 1 ? "space to depth" : "channels padded");
  return true;
}

}  // namespace opcost
