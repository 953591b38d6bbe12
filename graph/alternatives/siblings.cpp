// Linear layers that read one input become a single wider one. Their weights lie one after the other in one
// block, as do the weights' gradients, so joining them costs no copy.

#include <algorithm>
#include <tuple>

#include "graph/alternatives/region.hpp"

namespace opcost {
namespace {

/// The forward step of a linear layer.
struct Sibling {
  size_t step;
  TensorId weight;
  std::optional<TensorId> bias;
  TensorId output;
};

/// Its backward steps, which are all that read `gradient`.
struct Backward {
  TensorId gradient = 0;
  std::optional<size_t> data;
  std::optional<size_t> weight;
  std::optional<size_t> bias;
};

class Joiner {
 public:
  Joiner(Program& program, const Uses& uses, const Chains& chains, std::vector<Sibling> siblings)
      : program_(program),
        uses_(uses),
        chains_(chains),
        siblings_(std::move(siblings)),
        product_(primitive(siblings_[0].step)),
        input_(product_.inputs[0]),
        dtype_(type(input_).dtype),
        rows_(type(input_).shape[0]),
        depth_(type(input_).shape[1]) {
    for (const Sibling& sibling : siblings_) width_ += type(sibling.output).shape[1];
  }

  /// In training the backward pass reads the outputs too, so this is offered for inference.
  void join_forward() {
    Region region(program_, uses_, chains_);
    const TensorId joined = program_.add_tensor(TensorType::packed(dtype_, {rows_, width_}));
    embed(region, each(&Sibling::output), joined);
    std::vector<Primitive> primitives = {
        multiply(input_, transposed(stack(region, each(&Sibling::weight), depth_)), joined)};
    if (siblings_[0].bias) {
      TensorIds biases;
      for (const Sibling& sibling : siblings_) biases.push_back(sibling.bias.value_or(0));
      then_add(primitives, transposed(stack(region, biases, 1)));
    }
    region.add_step(primitives, each(&Sibling::step));
    for (const Sibling& sibling : siblings_) region.add_readers(sibling.output);
    region.offer("sibling products joined");
  }

  void join_backward() {
    Region region(program_, uses_, chains_);
    TensorIds gradients;
    std::vector<size_t> data;
    std::vector<size_t> weights;
    std::vector<size_t> biases;
    for (const Sibling& sibling : siblings_) {
      const Backward steps = backward_of(sibling);
      if (!steps.data || !steps.weight) return;
      gradients.push_back(steps.gradient);
      data.push_back(*steps.data);
      weights.push_back(*steps.weight);
      if (steps.bias) biases.push_back(*steps.bias);
    }
    const TensorId joined = program_.add_tensor(TensorType::packed(dtype_, {rows_, width_}));
    embed(region, gradients, joined);
    for (const TensorId gradient : gradients) region.add_writer(gradient);
    if (biases.size() == siblings_.size()) {
      const TensorId sums = transposed(stack(region, outputs_of(biases), 1));
      region.add_step({{&primitive_named("sum"), {joined}, {sums}, {}}}, biases);
    } else {
      for (const size_t step : biases) region.add_step({primitive(step)}, {step});
    }
    region.add_step(
        {multiply(transposed(input_), joined, transposed(stack(region, outputs_of(weights), depth_)))},
        weights);
    add_data_gradient(region, joined, data);
    region.offer("sibling products joined");
  }

 private:
  [[nodiscard]] TensorType type(TensorId tensor) const { return program_.tensors[tensor].type; }
  [[nodiscard]] TensorId storage(TensorId tensor) const { return program_.tensors[tensor].storage; }
  [[nodiscard]] Primitive primitive(size_t step) const {
    return program_.primitives_of(program_.steps[step])[0];
  }
  TensorId transposed(TensorId matrix) { return program_.add_view(matrix, type(matrix).permuted({1, 0})); }
  [[nodiscard]] Primitive multiply(TensorId a, TensorId b, TensorId result) const {
    return {product_.info, {a, b}, {result}, product_.attributes};
  }

  [[nodiscard]] std::vector<size_t> each(size_t Sibling::* member) const {
    std::vector<size_t> all;
    for (const Sibling& sibling : siblings_) all.push_back(sibling.*member);
    return all;
  }

  [[nodiscard]] TensorIds outputs_of(const std::vector<size_t>& steps) const {
    TensorIds outputs;
    for (const size_t step : steps) outputs.push_back(program_.steps[step].arguments.back());
    return outputs;
  }

  void then_add(std::vector<Primitive>& primitives, TensorId term) {
    const TensorId result = primitives[0].outputs[0];
    primitives[0].outputs[0] = program_.add_tensor(type(result).as(DType::fp32));
    primitives.push_back({&primitive_named("add"), {primitives[0].outputs[0], term}, {result}, {}});
  }

  /// Makes these matrices the columns of `joined`.
  void embed(Region& region, const TensorIds& matrices, TensorId joined) {
    int64_t column = 0;
    for (const TensorId matrix : matrices) {
      const Shape shape = type(matrix).shape;
      if (!type(matrix).is_packed(Layout::nchw)) region.give_up();
      region.embed(matrix,
                   program_.add_view(joined, TensorType::strided(dtype_, shape, {width_, 1}), column));
      column += shape[1];
    }
  }

  /// A matrix of this many columns, which has the memory of these tensors as its rows.
  TensorId stack(Region& region, const TensorIds& parts, int64_t columns) {
    const TensorId block = program_.add_tensor(TensorType::packed(dtype_, {width_, columns}));
    int64_t offset = 0;
    for (const TensorId part : parts) {
      region.add_placement(storage(part), program_.add_view(block, type(storage(part)), offset));
      offset += type(part).elements();
    }
    return block;
  }

  [[nodiscard]] Backward backward_of(const Sibling& sibling) const {
    Backward found;
    // The weight's only other reader gives the input's gradient.
    const std::vector<size_t>& readers = uses_.readers(sibling.weight);
    if (readers.size() != 2) return found;
    found.gradient = primitive(readers[1]).inputs[0];
    for (const size_t step : uses_.readers(found.gradient)) {
      if (step == Uses::kCaller || program_.steps[step].node != program_.steps[sibling.step].node) return {};
      const Primitive work = primitive(step);
      if (step == readers[1]) {
        found.data = step;
      } else if (work.kind() == Kind::matmul) {
        found.weight = step;
      } else if (work.kind() == Kind::sum) {
        found.bias = step;
      }
    }
    return found;
  }

  /// One product takes the place of those of the siblings and of the additions that sum them. One further
  /// term, such as a shortcut's gradient, is added to it.
  void add_data_gradient(Region& region, TensorId joined, const std::vector<size_t>& steps) {
    const TensorType matrix = TensorType::packed(dtype_, {rows_, depth_});
    std::set<TensorId> open;
    for (const TensorId output : outputs_of(steps)) {
      if (type(output) != matrix) return region.give_up();
      open.insert(output);
    }
    TensorIds others;
    while (open.size() > 1) {
      size_t next = Uses::kCaller;
      for (const TensorId term : open) {
        if (uses_.readers(term).size() != 1) return region.give_up();
        next = std::min(next, uses_.readers(term)[0]);
      }
      if (next == Uses::kCaller) return region.give_up();
      const Primitive sum = primitive(next);
      if (!sum.is("add") || program_.steps[next].arguments.size() != 3) return region.give_up();
      for (const TensorId term : sum.inputs) {
        if (type(term) != type(sum.outputs[0]) || !uses_.is_whole(term)) return region.give_up();
        if (open.erase(storage(term)) == 0) others.push_back(term);
      }
      open.insert(sum.outputs[0]);
      region.cover(next);
    }
    if (others.size() > 1) return region.give_up();
    std::vector<Primitive> primitives = {multiply(joined, stack(region, each(&Sibling::weight), depth_),
                                                  program_.add_view(*open.begin(), matrix))};
    if (!others.empty()) then_add(primitives, program_.add_view(others[0], matrix));
    region.add_step(primitives, steps);
  }

  Program& program_;
  const Uses& uses_;
  const Chains& chains_;
  std::vector<Sibling> siblings_;
  Primitive product_;
  TensorId input_;
  DType dtype_;
  int64_t rows_;
  int64_t depth_;
  int64_t width_ = 0;
};

/// None unless the step multiplies by a weight of its own, laid out as a linear layer's, in whole aligned
/// rows.
std::optional<Sibling> as_sibling(const Program& program, const Uses& uses, size_t index) {
  const Step& step = program.steps[index];
  if (step.pass != Pass::forward || program.problems[step.problem].problem.lead().kind() != Kind::matmul)
    return std::nullopt;
  const std::vector<Primitive> primitives = program.primitives_of(step);
  Sibling sibling{index, primitives[0].inputs[1], {}, primitives.back().outputs[0]};
  if (primitives.size() > 1) sibling.bias = primitives[1].inputs[1];
  const TensorType& weight = program.tensors[sibling.weight].type;
  const bool suits = weight.rank() == 2 && weight.permuted({1, 0}).is_packed(Layout::nchw) &&
                     weight.shape[1] * size_of(weight.dtype) % kTensorAlignment == 0 &&
                     uses.is_weight(sibling.weight) && uses.is_whole(sibling.weight) &&
                     std::ranges::all_of(uses.readers(sibling.weight), [&](size_t reader) {
                       return reader != Uses::kCaller && program.steps[reader].node == step.node;
                     });
  return suits ? std::optional(sibling) : std::nullopt;
}

}  // namespace

void join_siblings(Program& program, const Uses& uses, const Chains& chains) {
  std::map<std::tuple<TensorId, int64_t, Shape, Shape, bool>, std::vector<Sibling>> by_input;
  for (size_t step = 0; step < program.steps.size(); ++step) {
    const std::optional<Sibling> sibling = as_sibling(program, uses, step);
    if (!sibling) continue;
    const Tensor& input = program.tensors[program.steps[step].arguments[0]];
    // The backward pass can join those that have a bias with those that have none.
    by_input[{input.storage, input.offset_bytes, input.type.shape, input.type.strides,
              sibling->bias.has_value() && !program.trains}]
        .push_back(*sibling);
  }
  for (auto& entry : by_input) {
    if (entry.second.size() < 2) continue;
    Joiner joiner(program, uses, chains, std::move(entry.second));
    program.trains ? joiner.join_backward() : joiner.join_forward();
  }
}

}  // namespace opcost
