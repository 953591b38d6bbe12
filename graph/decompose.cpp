#include <algorithm>

#include "graph/problem.hpp"

namespace opcost {
namespace {

/// Appends the parts of one composite primitive to a problem.
class Expander {
 public:
  Expander(Problem& problem, const Primitive& whole) : problem_(problem), whole_(whole) {}

  void expand() {
    switch (whole_.kind()) {
      case Kind::norm:
        return norm();
      case Kind::norm_infer:
        return normalize(in(3), map("rsqrt", {in(4)}, whole_.number("eps")));
      case Kind::norm_grad:
        return norm_grad();
      case Kind::softmax:
        return softmax();
      case Kind::softmax_grad:
        return softmax_grad();
      default:
        problem_.primitives.push_back(whole_);
    }
  }

 private:
  void norm() {
    // Statistics of x less one of its own elements take one pass, and do not cancel when the mean is large.
    const Shape kept = shape(in(1));
    const TensorId pivot = reduce("first", in(0), kept);
    const TensorId shifted = map("sub", {in(0), pivot});
    const TensorId shifted_mean = reduce("mean", shifted, kept);
    const TensorId square_mean = reduce("mean", map("mul", {shifted, shifted}), kept);
    const TensorId variance =
        map("relu", {map("sub", {square_mean, map("mul", {shifted_mean, shifted_mean})})});
    const TensorId mean = give(1, map("add", {shifted_mean, pivot}));
    normalize(mean, give(2, map("rsqrt", {variance}, whole_.number("eps"))));

    const auto count =
        static_cast<double>(element_count(shape(in(0)))) / static_cast<double>(element_count(kept));
    const double momentum = whole_.number("momentum");
    give(3, map("blend", {in(3), mean}, momentum));
    give(4, map("blend", {in(4), map("scale", {variance}, count / (count - 1))}, momentum));
  }

  void normalize(TensorId mean, TensorId inverse_deviation) {
    give(0, map("mul_add", {map("sub", {in(0), mean}), map("mul", {in(1), inverse_deviation}), in(2)}));
  }

  void norm_grad() {
    const TensorId dy = in(0);
    const TensorId inverse_deviation = in(4);
    const Shape kept = shape(in(2));
    const TensorId centred = map("sub", {in(1), in(3)});
    const TensorId dscale =
        give(1, map("mul", {reduce("sum", map("mul", {dy, centred}), kept), inverse_deviation}));
    const TensorId dbias = give(2, reduce("sum", dy, kept));

    // dx = gain * dy + slope * centred + offset, with all three factors worked out once for each channel.
    const double share =
        static_cast<double>(element_count(kept)) / static_cast<double>(element_count(shape(dy)));
    const TensorId gain = map("mul", {in(2), inverse_deviation});
    const TensorId pull = map("scale", {gain}, -share);
    const TensorId slope = map("mul", {pull, map("mul", {dscale, inverse_deviation})});
    give(0, map("mul_add", {dy, gain, map("mul_add", {centred, slope, map("mul", {pull, dbias})})}));
  }

  void softmax() {
    const TensorId powers = map("exp", {map("sub", {in(0), along_axis("max", in(0))})});
    give(0, map("mul", {powers, map("reciprocal", {along_axis("sum", powers)})}));
  }

  void softmax_grad() {
    give(0, map("mul", {in(1), map("sub", {in(0), along_axis("sum", map("mul", {in(0), in(1)}))})}));
  }

  [[nodiscard]] TensorId in(size_t index) const { return whole_.inputs.at(index); }
  [[nodiscard]] Shape shape(TensorId tensor) const { return problem_.tensors[tensor].shape; }

  TensorId append(std::string_view name, TensorIds inputs, const Shape& result, Attributes attributes = {}) {
    const TensorId output =
        problem_.add(problem_.tensors[in(0)].resized(result).as(DType::fp32), Role::internal);
    problem_.primitives.push_back(
        {&primitive_named(name), std::move(inputs), {output}, std::move(attributes)});
    return output;
  }

  TensorId map(std::string_view function, const TensorIds& inputs, double value = 0) {
    Shape result;
    for (const TensorId input : inputs) result = broadcast(result, shape(input));
    return append(function, inputs, result, {{"value", {value}}});
  }

  TensorId reduce(std::string_view name, TensorId input, const Shape& kept) {
    return append(name, {input}, kept);
  }

  TensorId along_axis(std::string_view name, TensorId input) {
    Shape kept = shape(input);
    kept.at(static_cast<size_t>(whole_.number("axis"))) = 1;
    return reduce(name, input, kept);
  }

  /// Makes `value` the composite's output number `index`.
  TensorId give(size_t index, TensorId value) {
    problem_.primitives.push_back({&primitive_named("copy"), {value}, {whole_.outputs.at(index)}, {}});
    return value;
  }

  Problem& problem_;
  const Primitive& whole_;
};

}  // namespace

Problem decompose(const Problem& problem) {
  Problem plain{problem.tensors, problem.roles, {}};
  for (const Primitive& primitive : problem.primitives) Expander(plain, primitive).expand();
  return plain;
}

}  // namespace opcost
