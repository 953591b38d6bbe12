#include "tuner/kernels/space.hpp"

#include <algorithm>
#include <numeric>

#include "graph/window.hpp"

namespace opcost {
namespace {

constexpr int64_t kWidestLoadBytes = 16;
/// Up to here, the branches of a ragged end cost more than wide loads gain.
constexpr int64_t kShortLine = 1 << 19;
constexpr int64_t kShortRow = 1 << 10;
constexpr int64_t kLargestPatch = 16;

/// The tensors that are read or made at the thread's own coordinates.
TensorIds aligned_tensors(const Problem& problem) {
  TensorIds found;
  for (const Primitive& primitive : problem.primitives) {
    if (!is_gathered(problem, primitive)) found.append_range(primitive.inputs);
    found.append_range(primitive.outputs);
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
  for (const TensorId id : aligned_tensors(problem)) {
    const TensorType& tensor = problem.tensors[id];
    const bool is_free = problem.producer(id) != nullptr && problem.producer(id)->is("index");
    if (!is_free && tensor.shape != space.shape && tensor.elements() > element_count(*narrow))
      narrow = tensor.shape;
  }
  return narrow;
}

bool is_supported(const Problem& problem, const Primitive& primitive) {
  const Kind kind = primitive.kind();
  if (kind == Kind::pointwise || kind == Kind::first || is_reduction(kind)) return true;
  return is_gathered(problem, primitive) && !problem.accumulator() &&
         std::ranges::all_of(primitive.inputs,
                             [&](TensorId input) { return problem.roles[input] == Role::input; });
}

void find_patches(Space& space) {
  const Primitive& first = space.problem.primitives[0];
  space.least_patch.assign(space.shape.size(), 1);
  if (!is_pool(first.kind()) && !is_conv(first.kind())) return;
  const Window window = window_of(space.problem, first);
  const bool by_strides = first.info->pass != Pass::forward && element_count(window.stride) <= kLargestPatch;
  for (const size_t axis : space.looped) {
    if (axis < 2 || axis == space.inner || space.shape[axis] == 1) continue;
    space.patched.push_back(axis);
    if (by_strides) space.least_patch[axis] = window.stride[axis - 2];
  }
}

/// Whether long rows are all that keeps the loads narrow, and lie alike in every full-size tensor.
bool can_shift(const Space& space) {
  const Problem& problem = space.problem;
  if (space.gathers || space.inner_is_kept() || space.shape[space.inner] <= kShortRow) return false;
  for (TensorId tensor = 0; tensor < problem.tensors.size(); ++tensor) {
    const TensorType& type = problem.tensors[tensor];
    if (problem.roles[tensor] != Role::internal && type.shape == space.shape && !type.is_packed(Layout::nchw))
      return false;
  }
  return true;
}

void choose_lanes(Space& space) {
  const int64_t widest = widest_lanes(space.problem);
  // One long line of pointwise work has no later rows to put out of alignment, so any length will do.
  const bool is_line =
      space.shape.size() == 1 && space.reductions == 0 && !space.gathers && space.shape[0] > kShortLine;
  space.lanes = is_line ? widest : lanes_along(space.problem, space.shape, space.inner);
  space.shifts = 2 * space.lanes < widest && space.shape.size() > 1 && can_shift(space);
  if (space.shifts) space.lanes = widest;
}

void collect_needs(const Space& space, TensorId tensor, const std::set<TensorId>& stored,
                   Space::Stage& stage) {
  std::set<TensorId> seen;
  for (TensorIds open = {tensor}; !open.empty();) {
    tensor = open.back();
    open.pop_back();
    const Primitive* producer = space.problem.producer(tensor);
    if (!space.is_wide(tensor)) {
      stage.narrow_values.insert(tensor);
    } else if (producer == nullptr || stored.contains(tensor)) {
      stage.loads.insert(tensor);
    } else if (producer->kind() == Kind::pointwise && seen.insert(tensor).second) {
      open.append_range(producer->inputs);
    }
  }
}

void find_stages(Space& space) {
  const Problem& problem = space.problem;
  std::vector<size_t> waits(problem.tensors.size());  // For how many reductions in a row.
  space.stages.resize(1);
  for (const Primitive& primitive : problem.primitives) {
    size_t stage = 0;
    for (const TensorId input : primitive.inputs) stage = std::max(stage, waits[input]);
    if (is_reduction(primitive.kind())) space.stages[stage++].reductions.push_back(primitive);
    if (stage == space.stages.size()) space.stages.emplace_back();
    for (const TensorId output : primitive.outputs) {
      waits[output] = stage;
      if (problem.roles[output] != Role::output) continue;
      Space::Stage& own = space.stages[stage];
      (space.is_wide(output) ? own.wide_outputs : own.narrow_outputs).push_back(output);
    }
  }
}

void find_loads(Space& space) {
  const Problem& problem = space.problem;
  std::set<TensorId> stored;
  for (Space::Stage& stage : space.stages) {
    for (const TensorId output : stage.wide_outputs) collect_needs(space, output, stored, stage);
    for (const Primitive& reduction : stage.reductions)
      collect_needs(space, reduction.inputs[0], stored, stage);
    for (const TensorId tensor : stage.loads) {
      if (!stored.insert(tensor).second && problem.tensors[tensor].shape == space.shape)
        space.reread.insert(tensor);
    }
    for (const TensorId output : stage.wide_outputs) {
      if (problem.tensors[output].shape == space.shape) stored.insert(output);
    }
  }
}

}  // namespace

bool is_gathered(const Problem& problem, const Primitive& primitive) {
  return is_gather(primitive.kind()) ||
         (primitive.kind() != Kind::conv_wgrad && is_depthwise(problem, primitive));
}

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

int64_t Space::steps(size_t axis, const Shape& patch) const {
  return axis == inner ? ceil_div(shape[axis] + (shifts ? lanes - 1 : 0), lanes)
                       : ceil_div(shape[axis], patch[axis]);
}

int64_t Space::steps(const std::vector<size_t>& axes, const Shape& patch) const {
  return std::transform_reduce(axes.begin(), axes.end(), int64_t{1}, std::multiplies{},
                               [&](size_t axis) { return steps(axis, patch); });
}

std::vector<size_t> Space::axes() const {
  std::vector<size_t> all = kept;
  all.append_range(looped);
  return all;
}

bool Space::is_wide(TensorId tensor) const {
  const Shape& own = problem.tensors[tensor].shape;
  return (gathers && own == shape) || std::ranges::any_of(looped, [&](size_t axis) { return own[axis] > 1; });
}

int64_t Space::reread_bytes() const {
  int64_t bytes = 0;
  for (const TensorId tensor : reread) bytes += lanes * size_of(problem.tensors[tensor].dtype);
  return bytes;
}

std::optional<Space> space_of(const Problem& problem) {
  Space space{.problem = decompose(as_sum_of_products(problem))};
  join_axes(space.problem);
  const Problem& plain = space.problem;
  for (const Primitive& primitive : plain.primitives) {
    if (!is_supported(plain, primitive)) return std::nullopt;
    space.reductions += is_reduction(primitive.kind()) ? 1 : 0;
    space.gathers |= is_gathered(plain, primitive);
  }
  for (const TensorId tensor : aligned_tensors(plain))
    space.shape = broadcast(space.shape, plain.tensors[tensor].shape);
  std::optional<Shape> narrow = narrow_shape(space);
  if (!narrow) return std::nullopt;

  // Joined axes are in memory order already; a gather's follow its output.
  const TensorType order =
      space.gathers ? plain.output(plain.primitives.back()) : TensorType::packed(DType::fp32, space.shape);
  space.inner = order.axis_order().back();
  // Over channels last, a thread keeps its channels while it moves along the spatial axes.
  const Kind first = plain.primitives[0].kind();
  if (space.inner == 1 && (is_pool(first) || is_conv(first) || first == Kind::space_to_depth))
    (*narrow)[1] = space.shape[1];
  for (const size_t axis : order.axis_order())
    ((*narrow)[axis] == 1 ? space.looped : space.kept).push_back(axis);
  find_patches(space);
  choose_lanes(space);
  find_stages(space);
  find_loads(space);
  return space;
}

}  // namespace opcost
