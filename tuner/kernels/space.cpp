#include "tuner/kernels/space.hpp"

#include <algorithm>
#include <numeric>

namespace opcost {
namespace {

constexpr int64_t kWidestLoadBytes = 16;

/// The shape whose axes of size 1 are looped: that of the reductions' results, or without any, that of the
/// smallest broadcast input, so that it is loaded once. None if reductions differ in their axes.
std::optional<Shape> narrow_shape(const Space& space) {
  const Problem& problem = space.problem;
  std::optional<Shape> narrow;
  for (const Primitive& primitive : problem.primitives) {
    if (!is_reduction(primitive.kind())) continue;
    const Shape& result = problem.output(primitive).shape;
    if (problem.input(primitive).shape != space.shape || narrow.value_or(result) != result)
      return std::nullopt;
    narrow = result;
  }
  if (narrow) return narrow;
  int64_t least = is_pool(problem.primitives[0].kind()) ? 0 : element_count(space.shape);
  for (const TensorId input : problem.with_role(Role::input)) {
    const TensorType& type = problem.tensors[input];
    if (type.elements() == 1 || type.elements() >= least) continue;
    least = type.elements();
    narrow = type.shape;
  }
  return narrow.value_or(Shape(space.shape.size(), 1));
}

}  // namespace

int64_t Space::steps(const std::vector<size_t>& axes) const {
  return std::transform_reduce(axes.begin(), axes.end(), int64_t{1}, std::multiplies{},
                               [&](size_t axis) { return steps(axis); });
}

bool Space::is_wide(TensorId tensor) const {
  if (is_pool(problem.primitives[0].kind())) return true;
  return std::ranges::any_of(looped, [&](size_t axis) { return problem.tensors[tensor].shape[axis] > 1; });
}

std::optional<Space> space_of(const Problem& problem) {
  Space space{.problem = decompose(problem)};
  join_axes(space.problem);
  const Problem& plain = space.problem;
  const bool pools = is_pool(plain.primitives[0].kind());
  for (const Primitive& primitive : plain.primitives) {
    const Kind kind = primitive.kind();
    const bool reads_memory = plain.roles[primitive.inputs[0]] == Role::input;
    if (is_conv(kind) || kind == Kind::matmul || (kind == Kind::first && !reads_memory)) return std::nullopt;
    if (is_pool(kind) && plain.primitives.size() > 1) return std::nullopt;
    space.reductions += is_reduction(kind) ? 1 : 0;
  }
  for (const TensorType& tensor : plain.tensors)
    space.shape = pools ? tensor.shape : broadcast(space.shape, tensor.shape);
  const std::optional<Shape> narrow = narrow_shape(space);
  if (!narrow) return std::nullopt;

  // Joined axes are in memory order already; a pool's follow its output.
  const TensorType order = pools ? plain.tensors.back() : TensorType::packed(DType::fp32, space.shape);
  for (const size_t axis : order.axis_order()) {
    ((*narrow)[axis] == 1 ? space.looped : space.kept).push_back(axis);
    space.inner = axis;
  }
  // Neighbours along a pooled axis have different windows, so they are not taken together.
  if (!pools || space.inner < 2)
    space.lanes = std::gcd(space.shape[space.inner], kWidestLoadBytes / size_of(plain.tensors[0].dtype));
  return space;
}

}  // namespace opcost
