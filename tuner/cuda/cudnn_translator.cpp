#include "tuner/cuda/cudnn_translator.hpp"

#include <algorithm>

#include "graph/window.hpp"
#include "tuner/backend.hpp"

namespace opcost {
namespace {

using Attribute = Descriptor::Attribute;

struct ConvNames {
  cudnnBackendDescriptorType_t operation;
  Attribute convolution, alpha, beta, x, w, y;
};

const std::map<Kind, ConvNames> kConvNames = {
    {Kind::conv,
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
    {Kind::conv_dgrad,
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    {Kind::conv_wgrad,
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
};

struct Function {
  cudnnPointwiseMode_t mode;
  std::optional<double> upper_clip;
};

const std::map<std::string_view, Function> kFunctions = {
    {"copy", {CUDNN_POINTWISE_IDENTITY}},
    {"add", {CUDNN_POINTWISE_ADD}},
    {"mul", {CUDNN_POINTWISE_MUL}},
    {"relu", {CUDNN_POINTWISE_RELU_FWD}},
    {"relu_grad", {CUDNN_POINTWISE_RELU_BWD}},
    {"relu6", {CUDNN_POINTWISE_RELU_FWD, 6}},
    {"gelu", {CUDNN_POINTWISE_GELU_FWD}},
    {"gelu_tanh", {CUDNN_POINTWISE_GELU_APPROX_TANH_FWD}},
    {"silu", {CUDNN_POINTWISE_SWISH_FWD}},
    {"sigmoid", {CUDNN_POINTWISE_SIGMOID_FWD}},
    {"tanh", {CUDNN_POINTWISE_TANH_FWD}},
    {"relu6_grad", {CUDNN_POINTWISE_RELU_BWD, 6}},
};

/// Past those of a problem's tensors and constants.
constexpr size_t kSpareId = 1000;

/// Without its tensors.
Descriptor pointwise_operation(const Function& function) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, function.mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (function.upper_clip) settings.set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, *function.upper_clip);
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings.finalize());
}

class Translator {
 public:
  explicit Translator(const Problem& problem) : problem_(problem) {}

  CudnnGraph translate() && {
    if (problem_.is_tied()) throw Refusal("no such operation");
    for (TensorId tensor = 0; tensor < problem_.tensors.size(); ++tensor) {
      tensors_.push_back(describe(problem_.tensors[tensor], tensor)
                             .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, problem_.roles[tensor] == Role::internal)
                             .finalize());
    }
    if (problem_.accumulator()) {
      // A convolution adds into its output by itself.
      Primitive first = problem_.primitives[0];
      first.outputs = problem_.primitives.back().outputs;
      if (!is_conv(first.kind())) throw Refusal("no such operation");
      return {{convolution(first, 1).finalize()}, {}};
    }
    for (Primitive primitive : problem_.primitives) {
      if (primitive.is("relu6") && problem_.flops() > 0) primitive = clip_after_relu(primitive);
      graph_.operations.push_back(operation(primitive).finalize());
    }
    return std::move(graph_);
  }

 private:
  /// cuDNN wants matrices with a batch axis, and other tensors with at least two spatial axes.
  [[nodiscard]] TensorType at_cudnn_rank(TensorType type) const {
    const bool matrices = problem_.primitives[0].kind() == Kind::matmul;
    while (type.rank() < (matrices ? 3 : 4)) {
      const size_t position = matrices || type.rank() == 1 ? 0 : 2;
      type.shape.insert(type.shape.begin() + static_cast<ptrdiff_t>(position), 1);
      type.strides.insert(type.strides.begin() + static_cast<ptrdiff_t>(position), 0);
    }
    return type;
  }

  /// cuDNN reads a layout from all the strides, those of axes of size 1 too. Where a tensor suits both
  /// layouts it follows the problem's others, and if they all do, channels last, which has the most engines.
  [[nodiscard]] Shape cudnn_strides(const TensorType& type) const {
    const bool channels_last = problem_.primitives[0].kind() != Kind::matmul &&
                               std::ranges::all_of(problem_.tensors, [&](const TensorType& other) {
                                 return at_cudnn_rank(other).strides[1] <= 1;
                               });
    const Layout layout = channels_last ? Layout::nhwc : Layout::nchw;
    if (type.is_packed(layout)) return packed_strides(type.shape, layout);
    return strides_without_zeros(type);
  }

  [[nodiscard]] Descriptor describe(const TensorType& given, size_t id) const {
    const TensorType type = at_cudnn_rank(given);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, static_cast<int64_t>(id))
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, cudnn_type(type.dtype))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, type.shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, cudnn_strides(type))
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kTensorAlignment);
  }

  Descriptor constant(const Primitive& primitive, double value) {
    const size_t id = problem_.tensors.size() + graph_.constants.size();
    graph_.constants.push_back(static_cast<float>(value));
    const TensorType scalar = TensorType::packed(DType::fp32, Shape(problem_.input(primitive).rank(), 1));
    return describe(scalar, id).set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true).finalize();
  }

  /// No fast engine takes a clipped ReLU after a product, but the general ones take a plain one and a
  /// minimum. Adds the minimum, and gives the ReLU.
  Primitive clip_after_relu(const Primitive& relu6) {
    const TensorId between = tensors_.size();
    tensors_.push_back(
        describe(problem_.input(relu6), kSpareId).set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true).finalize());
    graph_.operations.push_back(pointwise_operation({CUDNN_POINTWISE_MIN})
                                    .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, tensors_[between])
                                    .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, constant(relu6, 6))
                                    .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensors_[relu6.outputs[0]])
                                    .finalize());
    return {&primitive_named("relu"), relu6.inputs, {between}, {}};
  }

  /// An operation with these attributes set to the primitive's inputs and then its outputs.
  [[nodiscard]] Descriptor connect(Descriptor result, const Primitive& primitive,
                                   const std::vector<Attribute>& names) const {
    TensorIds tensors = primitive.inputs;
    tensors.append_range(primitive.outputs);
    if (tensors.size() != names.size()) throw Refusal("no such operation");
    for (size_t i = 0; i < names.size(); ++i) result.set(names[i], tensors_[tensors[i]]);
    return result;
  }

  [[nodiscard]] Window window(const Primitive& primitive) const {
    Window result = window_of(problem_, primitive);
    if (result.rank() > 1) return result;
    for (Shape* ones : {&result.kernel, &result.stride, &result.dilation}) ones->insert(ones->begin(), 1);
    for (Shape* zeros : {&result.before, &result.after}) zeros->insert(zeros->begin(), 0);
    return result;
  }

  Descriptor operation(const Primitive& primitive) {
    const Kind kind = primitive.kind();
    if (is_conv(kind)) return convolution(primitive, 0);
    if (kind == Kind::matmul) return matmul(primitive);
    if (kind == Kind::pointwise) return pointwise(primitive);
    if (kind == Kind::sum || kind == Kind::mean) return reduction(primitive);
    if (kind == Kind::max_pool || kind == Kind::avg_pool || kind == Kind::avg_pool_grad)
      return pool(primitive);
    if (primitive.is("batch_norm")) return norm(primitive);
    if (primitive.is("batch_norm_grad")) return norm_grad(primitive);
    if (primitive.is("statistics")) return statistics(primitive);
    throw Refusal("no such operation");
  }

  [[nodiscard]] Descriptor convolution(const Primitive& primitive, float beta) const {
    const Window slide = window(primitive);
    const ConvNames& names = kConvNames.at(primitive.kind());
    const ConvTensors conv = conv_tensors(primitive);
    return Descriptor(names.operation)
        .set(names.convolution, Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                                    .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                    .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                                    .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(slide.kernel))
                                    .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, slide.before)
                                    .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, slide.after)
                                    .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, slide.dilation)
                                    .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, slide.stride)
                                    .finalize())
        .set(names.alpha, 1.0F)
        .set(names.beta, beta)
        .set(names.x, tensors_[conv.x])
        .set(names.w, tensors_[conv.w])
        .set(names.y, tensors_[conv.y]);
  }

  [[nodiscard]] Descriptor matmul(const Primitive& primitive) const {
    return connect(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR), primitive,
                   {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
                    CUDNN_ATTR_OPERATION_MATMUL_CDESC})
        .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                                   .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                                   .finalize());
  }

  [[nodiscard]] Descriptor pointwise(const Primitive& primitive) const {
    const auto function = kFunctions.find(primitive.info->name);
    // By itself a copy is ours to do, and compiling cuDNN's would only take time.
    if (function == kFunctions.end() || (primitive.is("copy") && problem_.flops() == 0))
      throw Refusal("no such operation");
    std::vector names = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_YDESC};
    if (primitive.info->pass != Pass::forward) {
      names = {CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
               CUDNN_ATTR_OPERATION_POINTWISE_DXDESC};
    } else if (primitive.inputs.size() == 2) {
      names.insert(names.begin() + 1, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    }
    return connect(pointwise_operation(function->second), primitive, names);
  }

  [[nodiscard]] Descriptor reduction(const Primitive& primitive) const {
    const auto how = primitive.kind() == Kind::sum ? CUDNN_REDUCE_TENSOR_ADD : CUDNN_REDUCE_TENSOR_AVG;
    return connect(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR), primitive,
                   {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_REDUCTION_YDESC})
        .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                                      .set(CUDNN_ATTR_REDUCTION_OPERATOR, how)
                                                      .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                                      .finalize());
  }

  /// Max pooling only without positions: cuDNN packs those in a format of its own.
  [[nodiscard]] Descriptor pool(const Primitive& primitive) const {
    if (primitive.attributes.contains("dilation")) throw Refusal("no such operation");
    const Window slide = window(primitive);
    const bool takes_max = primitive.kind() == Kind::max_pool;
    const auto average = primitive.number("exclude_padding") == 0 ? CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING
                                                                  : CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING;
    const Descriptor settings =
        Descriptor(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR)
            .set(CUDNN_ATTR_RESAMPLE_MODE, takes_max ? CUDNN_RESAMPLE_MAXPOOL : average)
            .set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, takes_max ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD)
            .set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, std::ssize(slide.kernel))
            .set(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, slide.kernel)
            .set(CUDNN_ATTR_RESAMPLE_STRIDES, slide.stride)
            .set(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, slide.before)
            .set(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, slide.after)
            .finalize();
    if (primitive.kind() == Kind::avg_pool_grad) {
      return connect(Descriptor(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR), primitive,
                     {CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC, CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC})
          .set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC, settings);
    }
    return connect(Descriptor(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR), primitive,
                   {CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC})
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, settings);
  }

  [[nodiscard]] Descriptor statistics(const Primitive& primitive) const {
    return connect(Descriptor(CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR), primitive,
                   {CUDNN_ATTR_OPERATION_GENSTATS_XDESC, CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC,
                    CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC})
        .set(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_GENSTATS_SUM_SQSUM)
        .set(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, CUDNN_DATA_FLOAT);
  }

  Descriptor norm(const Primitive& primitive) {
    return connect(Descriptor(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR), primitive,
                   {CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC,
                    CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC,
                    CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC,
                    CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, CUDNN_ATTR_OPERATION_NORM_FWD_YDESC,
                    CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC,
                    CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC,
                    CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC})
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_BATCH_NORM)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_NORM_FWD_TRAINING)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, constant(primitive, primitive.number("eps")))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC,
             constant(primitive, primitive.number("momentum")));
  }

  [[nodiscard]] Descriptor norm_grad(const Primitive& primitive) const {
    return connect(Descriptor(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR), primitive,
                   {CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, CUDNN_ATTR_OPERATION_NORM_BWD_XDESC,
                    CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC,
                    CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC,
                    CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC})
        .set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_BATCH_NORM);
  }

  const Problem& problem_;
  std::vector<Descriptor> tensors_;
  CudnnGraph graph_;
};

}  // namespace

Shape strides_without_zeros(const TensorType& type) {
  Shape strides = type.strides;
  if (strides.back() == 0 && !std::ranges::contains(strides, 1)) strides.back() = 1;
  const size_t outer =
      type.axis_order().at(std::min<size_t>(type.rank() - 1, std::ranges::count(type.shape, 1)));
  std::ranges::replace(strides, 0, std::max<int64_t>(1, type.shape[outer] * type.strides[outer]));
  return strides;
}

std::optional<CudnnGraph> to_cudnn_graph(const Problem& problem) {
  try {
    return Translator(problem).translate();
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

}  // namespace opcost
