// The reference for primitives that move elements about.

#include <numeric>

#include "graph/reference/reference.hpp"

namespace opcost {

double Reference::resample(const Primitive& primitive, const Shape& point) {
  std::vector<AxisMap>& maps = axis_maps_[&primitive];
  std::vector<std::vector<Tap>> taps;
  Shape counts;
  for (size_t axis = 0; axis < point.size(); ++axis) {
    if (axis == maps.size()) maps.emplace_back(problem_, primitive, axis);
    counts.push_back(std::ssize(taps.emplace_back(maps[axis].taps(point[axis]))));
    if (counts.back() == 0) return primitive.number("value");
  }
  double sum = 0;
  Shape choice(point.size());
  Shape from(point.size());
  do {
    double weight = 1;
    for (size_t axis = 0; axis < point.size(); ++axis) {
      from[axis] = taps[axis][choice[axis]].position;
      weight *= taps[axis][choice[axis]].weight;
    }
    sum += weight * at(primitive.inputs[0], from);
  } while (advance(choice, counts));
  return sum;
}

double Reference::concatenate(const Primitive& primitive, Shape point) {
  const auto axis = static_cast<size_t>(primitive.number("axis"));
  auto piece = primitive.inputs.begin();
  for (; point[axis] >= problem_.tensors[*piece].shape[axis]; ++piece)
    point[axis] -= problem_.tensors[*piece].shape[axis];
  return at(*piece, point);
}

double Reference::look_up(const Primitive& primitive, const Shape& point) {
  return at(primitive.inputs[0], {static_cast<int64_t>(at(primitive.inputs[1], {point[0], 0})), point[1]});
}

double Reference::scatter(const Primitive& primitive, const Shape& point) {
  const Values rows = values(primitive.inputs[1], {{.count = problem_.input(primitive).shape[0]}, {}});
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] == static_cast<double>(point[0])) sum += at(primitive.inputs[0], {i, point[1]});
  }
  return sum;
}

}  // namespace opcost
