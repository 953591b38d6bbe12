#include "tuner/kernels/space.hpp"

#include <algorithm>
#include <numeric>

namespace opcost {
namespace {

constexpr int64_t kWidestLoadBytes = 16;
/// Up to here, the branches of a ragged end cost more than wide loads gain.
constexpr int64_t kShortLine = 1 << 19;

/// The tensors that are read or made at the thread's own coordinates.
std::vector<TensorType> aligned_tensors(const Problem& problem) {
  std::vector<TensorType> found;
  for (const Primitive& primitive : problem.primitives) {
    for (const TensorId input : is_gather(primitive.kind()) ? TensorIds{} : primitive.inputs)
      found.push_back(problem.tensors[input]);
    for (const TensorId output : primitive.outputs) found.push_back(problem.tensors[output]);
  }
  return found;
}

/// The shape whose axes of size 1 are looped: that of the reductions' results, or without any, that of the
/// largest broadcast tensor, so that it is worked out once. None if reductions differ in their axes.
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
  narrow = Shape(space.shape.size(), 1);
  for (const TensorType& tensor : aligned_tensors(problem)) {
    if (tensor.shape != space.shape && tensor.elements() > element_count(*narrow)) narrow = tensor.shape;
  }
  return narrow;
}

bool is_supported(const Problem& problem, const Primitive& primitive) {
  const Kind kind = primitive.kind();
  if (kind == Kind::pointwise || is_reduction(kind)) return true;
  return (is_gather(kind) || kind == Kind::first) &&
         std::ranges::all_of(primitive.inputs,
                             [&](TensorId input) { return problem.roles[input] == Role::input; });
}

}  // namespace

int64_t widest_lanes(const Problem& problem) {
  const auto floating = std::ranges::find_if(problem.tensors, is_floating, &TensorType::dtype);
  return kWidestLoadBytes / size_of(floating == problem.tensors.end() ? DType::int64 : floating->dtype);
}

int64_t lanes_along(const Problem& problem, const Shape& shape, size_t axis) {
  int64_t lanes = std::gcd(shape[axis], widest_lanes(problem));
  for (TensorId tensor = 0; tensor < problem.tensors.size(); ++tensor) {
    const TensorType& type = problem.tensors[tensor];
    if (problem.roles[tensor] == Role::internal || type.strides[axis] != 1) continue;
    // A tensor of another length is read lane by lane, unless it is a piece of a concatenation.
    if (type.shape[axis] != shape[axis] && problem.primitives[0].kind() != Kind::concat) continue;
    for (const int64_t stride : type.strides) lanes = stride == 1 ? lanes : std::gcd(lanes, stride);
  }
  const Primitive& first = problem.primitives[0];
  for (const TensorId piece : first.kind() == Kind::concat ? first.inputs : TensorIds{})
    lanes = std::gcd(lanes, problem.tensors[piece].shape[axis]);
  return lanes;
}

int64_t Space::steps(const std::vector<size_t>& axes) const {
  return std::transform_reduce(axes.begin(), axes.end(), int64_t{1}, std::multiplies{},
                               [&](size_t axis) { return steps(axis); });
}

std::vector<size_t> Space::axes() const {
  std::vector<size_t> all = kept;
  all.insert(all.end(), looped.begin(), looped.end());
  return all;
}

bool Space::is_wide(TensorId tensor) const {
  const Shape& own = problem.tensors[tensor].shape;
  return (gathers && own == shape) || std::ranges::any_of(looped, [&](size_t axis) { return own[axis] > 1; });
}

std::optional<Space> space_of(const Problem& problem) {
  Space space{.problem = decompose(problem)};
  join_axes(space.problem);
  const Problem& plain = space.problem;
  for (const Primitive& primitive : plain.primitives) {
    if (!is_supported(plain, primitive)) return std::nullopt;
    space.reductions += is_reduction(primitive.kind()) ? 1 : 0;
    space.gathers |= is_gather(primitive.kind());
  }
  for (const TensorType& tensor : aligned_tensors(plain)) space.shape = broadcast(space.shape, tensor.shape);
  const std::optional<Shape> narrow = narrow_shape(space);
  if (!narrow) return std::nullopt;

  // Joined axes are in memory order already; a gather's follow its output.
  const TensorType order =
      space.gathers ? plain.output(plain.primitives.back()) : TensorType::packed(DType::fp32, space.shape);
  for (const size_t axis : order.axis_order()) {
    ((*narrow)[axis] == 1 ? space.looped : space.kept).push_back(axis);
    space.inner = axis;
  }
  // One long line of pointwise work has no later rows to put out of alignment, so any length will do.
  const bool is_line =
      space.shape.size() == 1 && space.reductions == 0 && !space.gathers && space.shape[0] > kShortLine;
  space.lanes = is_line ? widest_lanes(plain) : lanes_along(plain, space.shape, space.inner);
  return space;
}

}  // namespace opcost
