#include <algorithm>
#include <cmath>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

void read_padding(const Value& value, const Shape& input, Window& window) {
  const std::string word = fold(value.text);
  const Value none = Value::scalar("0");
  const auto given = per_axis(word == "valid" ? none : value, window.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t total = window.same_padding(axis, input[axis + 2]);
    const auto [before, after] =
        word == "same" ? std::pair(total / 2, total - total / 2) : read_sides(given[axis]);
    if (after > kMaxWindow) reject_at(value.line, "'same' needs padding over the limit of 2^30");
    window.before.push_back(before);
    window.after.push_back(after);
  }
}

}  // namespace

Range initial_range(int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return {-bound, bound};
}

Attributes::mapped_type numbers(const Shape& values) { return {values.begin(), values.end()}; }

size_t read_axis(const Value& value, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  if (axes == 0) reject("the input is a single number, and has no axis {}", value.text);
  return (value.integer(-axes, axes - 1) + axes) % axes;
}

double read_float(const Value& value) { return value.real(-3e38, 3e38); }

std::string read_word(const Node& node, std::string_view attribute) {
  const Names& words = std::ranges::find(node.op->attributes, attribute, &AttributeSpec::name)->words;
  const Value& value = node.attribute(attribute);
  return words[choose(attribute, value.word(), words, value.line)];
}

std::vector<std::reference_wrapper<const Value>> per_axis(const Value& value, size_t rank) {
  const std::span given = value.one_or_many();
  if (given.size() == 1 && !given[0].is_list()) return {rank, given[0]};
  if (given.size() != rank) {
    reject_at(value.line, "'{}' has {} values, but the input has {} spatial axes", value.key, given.size(),
              rank);
  }
  return {std::from_range, given};
}

Shape read_sizes(const Value& value, size_t rank, int64_t least) {
  Shape sizes;
  sizes.reserve(rank);
  for (const Value& item : per_axis(value, rank)) sizes.push_back(item.integer(least, kMaxWindow));
  return sizes;
}

std::pair<int64_t, int64_t> read_sides(const Value& value) {
  const std::span sides = value.one_or_many();
  if (value.is_list() && sides.size() != 2) value.expected("a number or a [before, after] pair");
  return {sides.front().integer(0, kMaxWindow), sides.back().integer(0, kMaxWindow)};
}

void require_rank(const Node& node, const Shape& input, size_t least, size_t most, std::string_view axes) {
  if (input.size() < least || input.size() > most)
    reject("{} needs an input of {}, but has {}", node.op->name, axes, to_string(input));
}

size_t spatial_rank(const Node& node, const Shape& input) {
  require_rank(node, input, 3, 5, "batch, channels and 1 to 3 spatial axes");
  return input.size() - 2;
}

Window read_window(const Node& node, const Shape& input, bool dilated) {
  const size_t rank = spatial_rank(node, input);
  Window window;
  window.kernel = read_sizes(node.attribute("kernel_size"), rank);
  window.stride = node.has("stride") ? read_sizes(node.attribute("stride"), rank) : window.kernel;
  window.dilation = dilated ? read_sizes(node.attribute("dilation"), rank) : Shape(rank, 1);
  read_padding(node.attribute("padding"), input, window);
  return window;
}

}  // namespace opcost
