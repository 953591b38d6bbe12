// Pointwise functions, each as the reference computes it and as our kernels do.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/primitive.hpp"
#include "graph/random.cuh"

namespace opcost {
namespace {

constexpr Range kAny{-1, 1};
constexpr Range kWide{-8, 8};
constexpr Range kCurved{-4, 4};
constexpr Range kPositive{0.5, 1.5};

using O = const Operands&;

PrimitiveInfo function(const std::string& name, std::vector<Range> inputs, double (*reference)(O),
                       std::string_view cuda) {
  const std::string op = name.substr(0, name.rfind("_grad"));
  return {name,
          Kind::pointwise,
          op,
          op == name ? Pass::forward : Pass::backward_data,
          std::move(inputs),
          reference,
          cuda};
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 20 ? x : std::log1p(std::exp(x)); }
double normal_cdf(double x) { return (1 + std::erf(x / std::numbers::sqrt2)) / 2; }
double normal_pdf(double x) { return std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2; }

/// GELU's approximation is x * sigmoid(this).
double gelu_logit(double x) {
  return 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x);
}

double gelu_tanh_grad(O o) {
  const double gate = sigmoid(gelu_logit(o.b));
  return o.a * gate *
         (1 + (1 - gate) * (3 * gelu_logit(o.b) - 4 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * o.b));
}

double mish_grad(O o) {
  const double gate = std::tanh(softplus(o.b));
  return o.a * (gate + o.b * sigmoid(o.b) * (1 - gate * gate));
}

double hardswish_grad(O o) {
  if (o.b <= -3) return 0;
  return o.b < 3 ? o.a * (o.b / 3 + 0.5) : o.a;
}

double dropout(O o) {
  const bool kept = uniform(static_cast<uint64_t>(o.b), o.offset) >= static_cast<float>(o.value);
  return kept ? o.a / (1 - o.value) : 0;
}

std::vector<PrimitiveInfo> arithmetic_and_activations() {
  // clang-format off
  return {
      function("zeros", {}, [](O) { return 0.0; }, "0"),
      // With one conversion to float for all lanes, since that is slow.
      function("index", {}, [](O o) { return static_cast<double>(o.offset); }, "static_cast<int>(lanes_offset) + static_cast<float>(lane_offset)"),
      function("copy", {kAny}, [](O o) { return o.a; }, "a"),
      function("add", {kAny}, [](O o) { return o.a + o.b; }, "a + b"),
      // Its output takes the place of its second input.
      function("add_into", {kAny, kWide}, [](O o) { return o.a + o.b; }, "a + b"),
      function("sub", {kAny}, [](O o) { return o.a - o.b; }, "a - b"),
      function("mul", {kAny}, [](O o) { return o.a * o.b; }, "a * b"),
      function("div", {kAny, kPositive}, [](O o) { return o.a / o.b; }, "a / b"),
      function("div_grad", {kAny, kAny, kPositive}, [](O o) { return -o.a * o.b / o.c; }, "-a * b / c"),
      function("mul_add", {kAny}, [](O o) { return o.a * o.b + o.c; }, "fmaf(a, b, c)"),
      function("scale", {kAny}, [](O o) { return o.a * o.value; }, "a * value"),
      function("shift", {kAny}, [](O o) { return o.a + o.value; }, "a + value"),
      function("blend", {kAny}, [](O o) { return std::lerp(o.a, o.b, o.value); }, "a + value * (b - a)"),
      function("reciprocal", {kPositive}, [](O o) { return 1 / o.a; }, "1 / a"),
      function("rsqrt", {kPositive}, [](O o) { return 1 / std::sqrt(o.a + o.value); }, "1 / sqrtf(a + value)"),
      function("equal", {kAny}, [](O o) { return o.a == o.b ? 1.0 : 0; }, "a == b"),
      function("if_counted", {kAny}, [](O o) { return o.b >= 0 ? o.a : 0; }, "b >= 0 ? a : 0"),
      function("mask_future", {kAny}, [](O o) { return o.c > o.b ? -HUGE_VAL : o.a; }, "c > b ? Max::start() : a"),
      // Angles of thousands of radians need double precision: position a, frequency number b.
      function("rotary_cos", {kAny}, [](O o) { return std::cos(o.a * std::exp(o.b * o.value)); }, "cospif(half_turns(a, b, exact))"),
      function("rotary_sin", {kAny}, [](O o) { return std::sin(o.a * std::exp(o.b * o.value)); }, "sinpif(half_turns(a, b, exact))"),
      function("dropout", {kAny, {0, 1 << 20}}, dropout, "opcost::uniform(b, lanes_offset + lane_offset) >= value ? a * (1 / (1 - value)) : 0"),

      // These gradients take the output's gradient and the output, so the input need not be kept.
      function("relu", {kAny}, [](O o) { return std::max(o.a, 0.0); }, "a < 0 ? 0 : a"),
      function("relu_grad", {kAny}, [](O o) { return o.b > 0 ? o.a : 0; }, "b > 0 ? a : 0"),
      function("relu6", {kWide}, [](O o) { return std::clamp(o.a, 0.0, 6.0); }, "a < 0 ? 0 : a > 6 ? 6 : a"),
      function("relu6_grad", {kAny, kWide}, [](O o) { return o.b > 0 && o.b < 6 ? o.a : 0; }, "b > 0 && b < 6 ? a : 0"),
      function("sigmoid", {kCurved}, [](O o) { return sigmoid(o.a); }, "sigmoid(a)"),
      function("sigmoid_grad", {kAny, {0, 1}}, [](O o) { return o.a * o.b * (1 - o.b); }, "a * b * (1 - b)"),
      function("tanh", {kCurved}, [](O o) { return std::tanh(o.a); }, "tanhf(a)"),
      function("tanh_grad", {kAny}, [](O o) { return o.a * (1 - o.b * o.b); }, "a * (1 - b * b)"),
      function("exp", {kAny}, [](O o) { return std::exp(o.a); }, "exponential(a)"),
      function("exp_grad", {kAny}, [](O o) { return o.a * o.b; }, "a * b"),
      function("sqrt", {kPositive}, [](O o) { return std::sqrt(o.a); }, "sqrtf(a)"),
      function("sqrt_grad", {kAny, kPositive}, [](O o) { return o.a / (2 * o.b); }, "a / (2 * b)"),

      // These take the output's gradient and the input.
      function("leaky_relu", {kAny}, [](O o) { return o.a > 0 ? o.a : o.a * o.value; }, "a > 0 ? a : a * value"),
      function("leaky_relu_grad", {kAny}, [](O o) { return o.b > 0 ? o.a : o.a * o.value; }, "b > 0 ? a : a * value"),
      function("elu", {kCurved}, [](O o) { return o.a > 0 ? o.a : o.value * std::expm1(o.a); }, "a > 0 ? a : value * expm1f(a)"),
      function("elu_grad", {kAny, kCurved}, [](O o) { return o.b > 0 ? o.a : o.a * o.value * std::exp(o.b); }, "b > 0 ? a : a * value * expf(b)"),
      function("gelu", {kCurved}, [](O o) { return o.a * normal_cdf(o.a); }, "a * normal_cdf(a)"),
      function("gelu_grad", {kAny, kCurved}, [](O o) { return o.a * (normal_cdf(o.b) + o.b * normal_pdf(o.b)); }, "a * (normal_cdf(b) + b * 0.39894228f * __expf(-0.5f * b * b))"),
      function("gelu_tanh", {kCurved}, [](O o) { return o.a * sigmoid(gelu_logit(o.a)); }, "a * sigmoid(gelu_logit(a))"),
      function("gelu_tanh_grad", {kAny, kCurved}, gelu_tanh_grad, "a * gated_slope(gelu_logit(b), 3 * gelu_logit(b) - 3.19153824f * b)"),
      function("silu", {kCurved}, [](O o) { return o.a * sigmoid(o.a); }, "a * sigmoid(a)"),
      function("silu_grad", {kAny, kCurved}, [](O o) { return o.a * sigmoid(o.b) * (1 + o.b * sigmoid(-o.b)); }, "a * gated_slope(b, b)"),
      function("hardsigmoid", {kCurved}, [](O o) { return std::clamp(o.a / 6 + 0.5, 0.0, 1.0); }, "a <= -3 ? 0 : a >= 3 ? 1 : (a + 3) * (1 / 6.f)"),
      function("hardsigmoid_grad", {kAny, kCurved}, [](O o) { return std::abs(o.b) < 3 ? o.a / 6 : 0; }, "fabsf(b) < 3 ? a * (1 / 6.f) : 0"),
      function("hardswish", {kCurved}, [](O o) { return o.a * std::clamp(o.a / 6 + 0.5, 0.0, 1.0); }, "a * __saturatef((a + 3) * (1 / 6.f))"),
      function("hardswish_grad", {kAny, kCurved}, hardswish_grad, "b <= -3 ? 0 : b < 3 ? a * (b * (1 / 3.f) + 0.5f) : a"),
      function("softplus", {kCurved}, [](O o) { return softplus(o.a); }, "a > 20 ? a : log1pf(__expf(a))"),
      function("softplus_grad", {kAny, kCurved}, [](O o) { return o.a * sigmoid(o.b); }, "a * sigmoid(b)"),
      function("mish", {kCurved}, [](O o) { return o.a * std::tanh(softplus(o.a)); }, "a * mish_gate(a)"),
      function("mish_grad", {kAny, kCurved}, mish_grad, "a * (mish_gate(b) + b * sigmoid(b) * (1 - mish_gate(b) * mish_gate(b)))"),
      function("log", {kPositive}, [](O o) { return std::log(o.a); }, "logf(a)"),
      function("log_grad", {kAny, kPositive}, [](O o) { return o.a / o.b; }, "a / b"),
      function("abs", {kAny}, [](O o) { return std::abs(o.a); }, "fabsf(a)"),
      function("abs_grad", {kAny}, [](O o) { return o.b == 0 ? 0 : o.a * std::copysign(1, o.b); }, "b == 0 ? 0 : b > 0 ? a : -a"),
      function("pow", {kPositive}, [](O o) { return std::pow(o.a, o.value); }, "power(a, value)"),
      function("pow_grad", {kAny, kPositive}, [](O o) { return o.a * o.value * std::pow(o.b, o.value - 1); }, "value == 0 ? 0 : a * value * power(b, value - 1)"),
  };
  // clang-format on
}

std::vector<PrimitiveInfo> choices_and_curves() {
  // clang-format off
  return {
      function("not_equal", {kAny}, [](O o) { return o.a != o.b ? 1.0 : 0; }, "a != b"),
      function("less", {kAny}, [](O o) { return o.a < o.b ? 1.0 : 0; }, "a < b"),
      function("less_equal", {kAny}, [](O o) { return o.a <= o.b ? 1.0 : 0; }, "a <= b"),
      function("floor", {kWide}, [](O o) { return std::floor(o.a); }, "floorf(a)"),
      function("trunc", {kWide}, [](O o) { return std::trunc(o.a); }, "truncf(a)"),
      function("where", {kAny}, [](O o) { return o.a > 0 ? o.b : o.c; }, "a > 0 ? b : c"),
      // `value` is 1 for the gradient of the first choice.
      function("where_grad", {kAny}, [](O o) { return (o.b > 0) == (o.value > 0) ? o.a : 0; }, "(b > 0) == (value > 0) ? a : 0"),
      function("maximum", {kAny}, [](O o) { return std::max(o.a, o.b); }, "a < b ? b : a"),
      function("maximum_grad", {kAny}, [](O o) { return o.b < o.c ? 0 : o.a; }, "b < c ? 0 : a"),
      function("minimum", {kAny}, [](O o) { return std::min(o.a, o.b); }, "b < a ? b : a"),
      function("minimum_grad", {kAny}, [](O o) { return o.b < o.c ? o.a : 0; }, "b < c ? a : 0"),
      function("prelu", {kAny}, [](O o) { return o.a > 0 ? o.a : o.a * o.b; }, "a > 0 ? a : a * b"),
      function("prelu_grad", {kAny}, [](O o) { return o.b > 0 ? o.a : o.a * o.c; }, "b > 0 ? a : a * c"),
      function("prelu_slope_grad", {kAny}, [](O o) { return o.b > 0 ? 0 : o.a * o.b; }, "b > 0 ? 0 : a * b"),

      // These gradients take the output's gradient and the input.
      function("erf", {kCurved}, [](O o) { return std::erf(o.a); }, "erff(a)"),
      function("erf_grad", {kAny, kCurved}, [](O o) { return o.a * 2 * std::numbers::inv_sqrtpi * std::exp(-o.b * o.b); }, "a * 1.12837917f * expf(-b * b)"),
      function("sin", {kCurved}, [](O o) { return std::sin(o.a); }, "sinf(a)"),
      function("sin_grad", {kAny, kCurved}, [](O o) { return o.a * std::cos(o.b); }, "a * cosf(b)"),
      function("cos", {kCurved}, [](O o) { return std::cos(o.a); }, "cosf(a)"),
      function("cos_grad", {kAny, kCurved}, [](O o) { return -o.a * std::sin(o.b); }, "-a * sinf(b)"),
      function("softsign", {kCurved}, [](O o) { return o.a / (1 + std::abs(o.a)); }, "a / (1 + fabsf(a))"),
      function("softsign_grad", {kAny, kCurved}, [](O o) { return o.a / std::pow(1 + std::abs(o.b), 2); }, "a / power(1 + fabsf(b), 2)"),
      function("clamp_min", {kWide}, [](O o) { return std::max(o.a, o.value); }, "a < value ? value : a"),
      function("clamp_min_grad", {kAny, kWide}, [](O o) { return o.b < o.value ? 0 : o.a; }, "b < value ? 0 : a"),
      function("clamp_max", {kWide}, [](O o) { return std::min(o.a, o.value); }, "a > value ? value : a"),
      function("clamp_max_grad", {kAny, kWide}, [](O o) { return o.b > o.value ? 0 : o.a; }, "b > value ? 0 : a"),
  };
  // clang-format on
}

}  // namespace

std::vector<PrimitiveInfo> pointwise_functions() {
  std::vector<PrimitiveInfo> all = arithmetic_and_activations();
  all.append_range(choices_and_curves());
  return all;
}

}  // namespace opcost
