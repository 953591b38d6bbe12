#include "graph/alternatives/region.hpp"

#include <algorithm>
#include <utility>

namespace opcost {

Chains::Chains(const Program& program) : from(program.steps.size()), to(program.steps.size()) {
  for (size_t index = 0; index < program.alternatives.size(); ++index) {
    const std::vector<size_t>& covers = program.alternatives[index].covers;
    if (program.alternatives[index].steps.size() > 1) continue;
    for (std::optional<size_t>* known : {&from[covers.front()], &to[covers.back()]}) {
      if (!*known || program.alternatives[**known].covers.size() < covers.size()) *known = index;
    }
  }
}

void Region::embed(TensorId tensor, TensorId place) {
  const Tensor& piece = program_.tensors[tensor];
  const Tensor& target = program_.tensors[place];
  Place& known = places_[piece.storage] = {place, piece.type.elements(), piece.type.elements()};
  for (const size_t axis : piece.type.axis_order()) {
    if (piece.type.strides[axis] == target.type.strides[axis]) continue;
    known.run = piece.type.strides[axis];
    known.pitch = target.type.strides[axis];
  }
  possible_ &= uses_.is_whole(tensor) && target.offset_bytes % kTensorAlignment == 0 &&
               (known.run == known.pitch || known.pitch * size_of(piece.type.dtype) % kTensorAlignment == 0);
}

TensorId Region::moved(TensorId tensor) {
  const auto found = places_.find(program_.tensors[tensor].storage);
  if (found == places_.end()) return tensor;
  const auto [view, run, pitch] = found->second;
  TensorType type = program_.tensors[tensor].type;
  const int64_t offset = program_.tensors[tensor].offset_bytes / size_of(type.dtype);
  int64_t last_column = offset % run;
  for (size_t axis = 0; axis < type.rank(); ++axis) {
    int64_t& stride = type.strides[axis];
    last_column += stride % run * (type.shape[axis] - 1);
    stride = stride / run * pitch + stride % run;
  }
  // An axis that runs on from one row into the next has no stride any more.
  possible_ &= last_column < run;
  return program_.add_view(view, type, offset / run * pitch + offset % run);
}

Step Region::moved(const Step& step) {
  Step renamed = step;
  for (TensorId& tensor : renamed.arguments) tensor = moved(tensor);
  const std::vector<Primitive> primitives = program_.primitives_of(renamed);
  for (const Primitive& primitive : primitives) {
    const bool is_moved = !std::ranges::contains(step.arguments, primitive.outputs[0]);
    possible_ &= primitive.kind() != Kind::recurrent && primitive.kind() != Kind::scatter &&
                 !(primitive.info->uses_offset() && is_moved);
  }
  if (!possible_) return step;
  Step made = program_.make_step(primitives, program_.with_role(renamed, Role::output));
  renamed.problem = made.problem;
  renamed.arguments = std::move(made.arguments);
  return renamed;
}

void Region::add_neighbour(size_t step, std::optional<size_t> chain) {
  if (covers_.contains(step)) return;
  const auto is_covered = [&](size_t other) { return covers_.contains(other); };
  if (!chain || std::ranges::any_of(program_.alternatives[*chain].covers, is_covered)) {
    covers_.insert(step);
    neighbours_[step] = {program_.steps[step]};
    return;
  }
  const Alternative& fused = program_.alternatives[*chain];
  covers_.insert(fused.covers.begin(), fused.covers.end());
  neighbours_[fused.covers.back()] = fused.steps;
  alternative_.setup.append_range(fused.setup);
}

void Region::add_writer(TensorId tensor) {
  const std::optional<size_t> writer = uses_.writer(tensor);
  possible_ &= writer.has_value();
  if (writer) add_neighbour(*writer, chains_.to[*writer]);
}

void Region::add_readers(TensorId tensor) {
  for (const size_t reader : uses_.readers(tensor)) {
    possible_ &= reader != Uses::kCaller;
    if (possible_) add_neighbour(reader, chains_.from[reader]);
  }
}

void Region::flush_neighbours() {
  for (const auto& entry : std::exchange(neighbours_, {})) {
    for (const Step& step : entry.second) alternative_.steps.push_back(moved(step));
  }
}

void Region::add_step(std::vector<Primitive> primitives, const std::vector<size_t>& replaced) {
  for (Primitive& primitive : primitives) {
    for (TensorId& input : primitive.inputs) input = moved(input);
  }
  flush_neighbours();
  covers_.insert(replaced.begin(), replaced.end());
  if (!possible_) return;
  Step& step = alternative_.steps.emplace_back(program_.make_step(primitives));
  std::set<size_t> nodes;
  for (const size_t index : replaced) nodes.insert(program_.steps[index].node);
  step.node = *nodes.begin();
  step.pass = program_.steps[replaced.front()].pass;
  step.fused_nodes.assign(std::next(nodes.begin()), nodes.end());
}

bool Region::can_wait() const {
  const auto is_forward = [&](size_t step) { return program_.steps[step].pass == Pass::forward; };
  const size_t last = *covers_.rbegin();
  for (const size_t step : covers_) {
    if (is_forward(step) != is_forward(last)) return false;
    for (const TensorId output : program_.with_role(program_.steps[step], Role::output)) {
      const bool is_gone = places_.contains(program_.tensors[output].storage);
      for (const size_t reader : uses_.readers(output)) {
        if (!covers_.contains(reader) && (is_gone || reader < last)) return false;
      }
    }
  }
  return true;
}

void Region::offer(std::string what) {
  if (!possible_ || !can_wait()) return;
  flush_neighbours();
  alternative_.what = std::move(what);
  alternative_.covers.assign(covers_.begin(), covers_.end());
  if (possible_) program_.alternatives.push_back(std::move(alternative_));
}

}  // namespace opcost
