// Which chains of steps are worth trying as one, and in which forms.

#include <algorithm>
#include <functional>
#include <set>

#include <fmt/format.h>

#include "graph/alternatives/alternatives.hpp"
#include "graph/alternatives/chain.hpp"
#include "graph/alternatives/region.hpp"
#include "graph/alternatives/rewrites.hpp"
#include "graph/window.hpp"

namespace opcost {
namespace {

constexpr size_t kLongestChain = 6;

/// What the libraries can do to a product's result after adding to it.
const Names kProductActivations = {"relu", "relu6", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"};

bool is_elementwise(const Primitive& primitive) {
  return primitive.kind() == Kind::pointwise || primitive.is("batch_norm_infer") ||
         primitive.is("batch_norm_again");
}

bool is_gelu(const Primitive& primitive) { return primitive.info->op.starts_with("gelu"); }

/// A matrix product that goes on through a GELU's gradient, and perhaps sums that for the bias before it.
bool is_gelu_backward(const Draft& draft) {
  const std::vector<Primitive>& all = draft.primitives;
  return all.size() > 1 && all[0].kind() == Kind::matmul && is_gelu(all[1]) && all[1].inputs.size() == 2 &&
         all[1].inputs[0] == all[0].outputs[0] && !std::ranges::contains(draft.kept, all[0].outputs[0]) &&
         (all.size() == 2 || (all.size() == 3 && all[2].kind() == Kind::sum));
}

class Finder {
 public:
  Finder(Program& program, const Uses& uses) : program_(program), uses_(uses), rewriter_(program, uses) {}

  void find_from(size_t first) {
    Chain chain(program_, uses_, first);
    if (program_.problems[program_.steps[first].problem].problem.accumulator()) return;
    do {
      Draft draft{chain.primitives(), chain.kept()};
      if (chain.steps().size() > 1) draft.changes = {"fused"};
      rewriter_.sum_in_convolution(draft);
      if (std::ranges::count_if(draft.primitives, std::not_fn(is_elementwise)) > 1 &&
          !is_gelu_backward(draft))
        return;
      if (chain.steps().size() > 1) {
        rewriter_.fold_batch_norm(draft);
        rewriter_.recompute_mask(draft);
        if (!can_be_one_kernel(draft)) continue;
        rewriter_.add_zero_bias(draft);
        add(chain, draft);
      }
      if (draft.kept.empty() && (chain.steps().size() > 1 || draft.primitives.size() == 1) &&
          rewriter_.move_stride_to_channels(draft)) {
        add(chain, draft);
      }
    } while (chain.steps().size() < kLongestChain && chain.extend());
  }

 private:
  [[nodiscard]] const TensorType& type(TensorId tensor) const { return program_.tensors[tensor].type; }

  bool can_be_one_kernel(Draft& draft) const {
    const std::vector<Primitive>& all = draft.primitives;
    if (!is_testable(all)) return false;
    const auto lead = std::ranges::find_if_not(all, is_elementwise);
    if (lead == all.end()) return true;
    const Kind kind = lead->kind();
    if (is_reduction(kind) || (kind == Kind::composite && !lead->is("rotary_embedding")))
      return lead + 1 == all.end() ||
             (!lead->inputs.empty() && type(lead->outputs[0]).shape == type(lead->inputs[0]).shape);
    if (lead != all.begin()) return false;
    if (is_gather(kind) || (kind == Kind::conv && is_depthwise(*lead, type(lead->inputs[1]).shape)))
      return true;
    if (is_gelu_backward(draft)) return true;
    // A matrix product can also write what its GELU's gradient will need.
    const bool keeps_gelu_input =
        kind == Kind::matmul && is_gelu(all.back()) && draft.kept == all.back().inputs;
    return (kind == Kind::conv || kind == Kind::matmul) && (draft.kept.empty() || keeps_gelu_input) &&
           order_epilogue(draft.primitives);
  }

  /// A function that is defined for positive numbers only cannot be given test data through other functions.
  static bool is_testable(const std::vector<Primitive>& primitives) {
    std::set<TensorId> made;
    for (const Primitive& primitive : primitives) {
      const std::vector<Range>& ranges = primitive.info->inputs;
      for (size_t i = 0; i < primitive.inputs.size(); ++i) {
        if (made.contains(primitive.inputs[i]) && ranges[std::min(i, ranges.size() - 1)].low >= 0)
          return false;
      }
      made.insert(primitive.outputs.begin(), primitive.outputs.end());
    }
    return true;
  }

  /// Puts what follows a product in the order that the libraries have kernels for: a tensor added, a bias
  /// added and an activation, each of them optional. False if there is anything else.
  bool order_epilogue(std::vector<Primitive>& all) const {
    const TensorType result = type(all[0].outputs[0]).as(type(all[0].inputs[0]).dtype);
    Shape bias(result.rank(), 1);
    const size_t channels = all[0].kind() == Kind::conv ? 1 : bias.size() - 1;
    bias[channels] = result.shape[channels];
    size_t end = 1;
    for (; end < all.size() && all[end].is("add"); ++end) {
      TensorIds& terms = all[end].inputs;
      if (terms[1] == all[end - 1].outputs[0]) std::swap(terms[0], terms[1]);
      if (terms[0] == terms[1] || terms[1] == all[0].outputs[0]) return false;
      if (type(terms[1]) != result && type(terms[1]) != TensorType::packed(result.dtype, bias)) return false;
    }
    if (end > 3 || (end == 3 && type(all[1].inputs[1]) == type(all[2].inputs[1]))) return false;
    if (end == 3 && type(all[2].inputs[1]) == result) std::swap(all[1].inputs[1], all[2].inputs[1]);
    return end == all.size() ||
           (end + 1 == all.size() && std::ranges::contains(kProductActivations, all[end].info->name));
  }

  /// Values that stay within the step are not rounded on their way.
  void widen_internals(Draft& draft) {
    std::map<TensorId, TensorId> widened;
    std::vector<Primitive>& all = draft.primitives;
    for (auto primitive = all.begin(); primitive != all.end(); ++primitive) {
      for (TensorId& input : primitive->inputs) input = widened.contains(input) ? widened[input] : input;
      for (TensorId& output : primitive->outputs) {
        const auto reads = [&](const Primitive& later) {
          return std::ranges::contains(later.inputs, output);
        };
        if (std::any_of(primitive + 1, all.end(), reads) && !std::ranges::contains(draft.kept, output)) {
          const TensorId rounded = output;
          output = widened[rounded] = rewriter_.internal(type(rounded));
        }
      }
    }
  }

  void add(const Chain& chain, Draft draft) {
    widen_internals(draft);
    draft.steps.push_back(program_.make_step(draft.primitives, draft.kept));
    // It is filed under its first step that is more than elementwise.
    const Step* lead = nullptr;
    std::set<size_t> nodes;
    for (const size_t index : chain.steps()) {
      const Step& step = program_.steps[index];
      // Gradients are summed under whichever node gave the last of them, whose own work is not fused.
      const bool sums_gradients =
          step.pass != Pass::forward && program_.problems[step.problem].problem.lead().is("add");
      if (!sums_gradients) nodes.insert(step.node);
      if (lead == nullptr &&
          !std::ranges::all_of(program_.problems[step.problem].problem.primitives, is_elementwise))
        lead = &step;
    }
    if (lead == nullptr) lead = &program_.steps[chain.steps()[0]];
    nodes.erase(lead->node);
    for (std::vector<Step>* steps : {&draft.setup, &draft.steps}) {
      for (Step& step : *steps) {
        step.node = lead->node;
        step.pass = lead->pass;
      }
    }
    // A convolution that lends its sums to a batch norm leaves that a step of its own.
    if (draft.primitives[0].is("batch_norm_of_sums")) {
      draft.steps.back().node = program_.steps[chain.steps()[1]].node;
      nodes.erase(draft.steps.back().node);
    }
    draft.steps.back().fused_nodes.assign(nodes.begin(), nodes.end());
    program_.alternatives.push_back({fmt::to_string(fmt::join(draft.changes, ", ")), chain.steps(),
                                     std::move(draft.setup), std::move(draft.steps)});
  }

  Program& program_;
  const Uses& uses_;
  Rewriter rewriter_;
};

}  // namespace

void add_alternatives(Program& program) {
  program.optimizes = true;
  const Uses uses(program);
  Finder finder(program, uses);
  for (size_t first = 0; first < program.steps.size(); ++first) finder.find_from(first);

  const Chains chains(program);
  write_concats_in_place(program, uses, chains);
  join_siblings(program, uses, chains);
  std::ranges::stable_sort(program.alternatives, {},
                           [](const Alternative& one) { return one.covers.front(); });
}

}  // namespace opcost
