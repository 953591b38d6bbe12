#include "graph/primitive.hpp"

#include <algorithm>
#include <cmath>

#include "graph/error.hpp"
#include "graph/random.cuh"

namespace opcost {
namespace {

constexpr Range kAny{-1, 1};
constexpr Range kWide{-8, 8};
constexpr Range kOffCentre{-1, 2};
constexpr Range kPositive{0.5, 1.5};
constexpr Range kPosition{0, 4};
constexpr Range kSeed{0, 1 << 20};

using O = const Operands&;

double dropout(O o) {
  const bool kept = uniform(static_cast<uint64_t>(o.b), o.offset) >= static_cast<float>(o.value);
  return kept ? o.a / (1 - o.value) : 0;
}

PrimitiveInfo function(std::string_view name, std::vector<Range> inputs, double (*reference)(O),
                       std::string_view cuda) {
  constexpr std::string_view kSuffix = "_grad";
  const bool gradient = name.ends_with(kSuffix);
  const std::string_view op = gradient ? name.substr(0, name.size() - kSuffix.size()) : name;
  return {
      name, Kind::pointwise, op, gradient ? Pass::backward_data : Pass::forward, std::move(inputs), reference,
      cuda};
}

const std::vector<PrimitiveInfo>& table() {
  // clang-format off
  static const std::vector<PrimitiveInfo> primitives = {
      {"conv", Kind::conv, "conv", Pass::forward, {kAny, kAny}},
      {"conv_dgrad", Kind::conv_dgrad, "conv", Pass::backward_data, {kAny, kAny}},
      {"conv_wgrad", Kind::conv_wgrad, "conv", Pass::backward_weights, {kAny, kAny}},
      {"matmul", Kind::matmul, "matmul", Pass::forward, {kAny, kAny}},
      {"max_pool", Kind::max_pool, "max_pool", Pass::forward, {kAny}},
      {"max_pool_grad", Kind::max_pool_grad, "max_pool", Pass::backward_data, {kAny, kPosition}},
      {"avg_pool", Kind::avg_pool, "avg_pool", Pass::forward, {kAny}},
      {"avg_pool_grad", Kind::avg_pool_grad, "avg_pool", Pass::backward_data, {kAny}},
      {"batch_norm", Kind::norm, "batch_norm", Pass::forward, {kOffCentre, kPositive, kAny, kAny, kPositive}},
      {"batch_norm_infer", Kind::norm_infer, "batch_norm", Pass::forward, {kOffCentre, kPositive, kAny, kAny, kPositive}},
      {"batch_norm_grad", Kind::norm_grad, "batch_norm", Pass::backward, {kOffCentre, kOffCentre, kPositive, kAny, kPositive}},
      {"softmax", Kind::softmax, "softmax", Pass::forward, {{-2, 2}}},
      {"softmax_grad", Kind::softmax_grad, "softmax", Pass::backward_data, {kAny, {0, 0.25}}},
      {"sum", Kind::sum, "sum", Pass::forward, {kAny}},
      {"mean", Kind::mean, "mean", Pass::forward, {kOffCentre}},
      {"max", Kind::max, "max", Pass::forward, {kAny}},
      {"first", Kind::first, "first", Pass::forward, {kAny}},

      function("copy", {kAny}, [](O o) { return o.a; }, "a"),
      function("add", {kAny, kAny}, [](O o) { return o.a + o.b; }, "a + b"),
      function("sub", {kAny, kAny}, [](O o) { return o.a - o.b; }, "a - b"),
      function("mul", {kAny, kAny}, [](O o) { return o.a * o.b; }, "a * b"),
      function("mul_add", {kAny, kAny, kAny}, [](O o) { return o.a * o.b + o.c; }, "fmaf(a, b, c)"),
      function("scale", {kAny}, [](O o) { return o.a * o.value; }, "a * value"),
      function("blend", {kAny, kAny}, [](O o) { return std::lerp(o.a, o.b, o.value); }, "a + value * (b - a)"),
      function("reciprocal", {kPositive}, [](O o) { return 1 / o.a; }, "1 / a"),
      function("rsqrt", {kPositive}, [](O o) { return 1 / std::sqrt(o.a + o.value); }, "1 / sqrtf(a + value)"),
      function("exp", {kAny}, [](O o) { return std::exp(o.a); }, "expf(a)"),
      function("relu", {kAny}, [](O o) { return std::max(o.a, 0.0); }, "a < 0 ? 0 : a"),
      function("relu6", {kWide}, [](O o) { return std::clamp(o.a, 0.0, 6.0); }, "a < 0 ? 0 : a > 6 ? 6 : a"),
      // These take the gradient and the forward output, so the forward input need not be kept.
      function("relu_grad", {kAny, kAny}, [](O o) { return o.b > 0 ? o.a : 0; }, "b > 0 ? a : 0"),
      function("relu6_grad", {kAny, kWide}, [](O o) { return o.b > 0 && o.b < 6 ? o.a : 0; }, "b > 0 && b < 6 ? a : 0"),
      function("dropout", {kAny, kSeed}, dropout, "opcost::uniform(b, offset) >= value ? a * (1 / (1 - value)) : 0"),
  };
  // clang-format on
  return primitives;
}

}  // namespace

const PrimitiveInfo& primitive_named(std::string_view name) {
  const auto found = std::ranges::find(table(), name, &PrimitiveInfo::name);
  if (found == table().end()) reject("{}", unknown("primitive", name, names_in(table())));
  return *found;
}

double Primitive::number(std::string_view name, double fallback) const {
  const auto found = attributes.find(name);
  return found == attributes.end() ? fallback : found->second.at(0);
}

Shape Primitive::integers(std::string_view name, const Shape& fallback) const {
  const auto found = attributes.find(name);
  return found == attributes.end() ? fallback : Shape(found->second.begin(), found->second.end());
}

bool is_conv(Kind kind) { return kind >= Kind::conv && kind <= Kind::conv_wgrad; }
bool is_pool(Kind kind) { return kind >= Kind::max_pool && kind <= Kind::avg_pool_grad; }
bool is_reduction(Kind kind) { return kind >= Kind::sum && kind <= Kind::max; }

}  // namespace opcost
