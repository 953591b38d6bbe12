#include "tuner/kernels/source.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "embedded/block.cuh.hpp"
#include "embedded/elements.cuh.hpp"
#include "embedded/lanes.cuh.hpp"
#include "embedded/math.cuh.hpp"
#include "embedded/random.cuh.hpp"
#include "tuner/kernels/kernel.hpp"

namespace opcost {
namespace {

class KernelWriter {
 public:
  KernelWriter(const Space& space, const Variant& variant)
      : space_(space),
        problem_(space.problem),
        variant_(variant),
        axes_(space.axes()),
        stage_(problem_.tensors.size()) {
    for (const Primitive& primitive : problem_.primitives) {
      int latest = 0;
      for (const TensorId input : primitive.inputs) latest = std::max(latest, stage_[input]);
      for (const TensorId output : primitive.outputs)
        stage_[output] = latest + (is_reduction(primitive.kind()) ? 1 : 0);
    }
  }

  std::string write() && {
    write_head();
    for (int stage = 0; stage <= std::ranges::max(stage_); ++stage) write_stage(stage);
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  void write_head() {
    const int64_t kept = space_.steps(space_.kept);
    line("{}constexpr int kAcross = {}, kUnroll = {};",
         kernel_preamble(problem_, space_.lanes, variant_.threads), variant_.across, variant_.unroll);
    line("constexpr Index kKept = {}, kLooped = {}, kTiles = {};", kept, space_.steps(space_.looped),
         ceil_div(kept, variant_.across));
    line("constexpr bool kInnerIsKept = {};\n{}{}{}", space_.inner_is_kept(), embedded::kBlock,
         embedded::kMath, kernel_signature(problem_));
    line("const Index slot = Index{{tile()}} * kAcross + across();");
    line("const bool live = slot < kKept;");
    line("const Index k = live ? slot : 0;");
    write_coordinates(space_.kept, "k");
  }

  void write_coordinates(const std::vector<size_t>& axes, std::string_view position) {
    int64_t below = space_.steps(axes);
    for (const size_t axis : axes) {
      below /= space_.steps(axis);
      const std::string wrap = axis == axes.front() ? "" : fmt::format(" % {}", space_.steps(axis));
      line("const Index c{} = {} / {}{} * {};", axis, position, below, wrap,
           axis == space_.inner ? space_.lanes : 1);
    }
  }

  /// A stage is all that can be done with the reductions that are finished by then.
  void write_stage(int stage) {
    TensorIds wide_outputs;
    for (const TensorId output : problem_.with_role(Role::output)) {
      if (stage_[output] != stage) continue;
      if (space_.is_wide(output)) {
        wide_outputs.push_back(output);
      } else {
        define(output);
        line("if (live && split() == 0 && along() == 0) {}", store(output));
      }
    }
    std::vector<const Primitive*> reductions;
    for (const Primitive& primitive : problem_.primitives) {
      if (is_reduction(primitive.kind()) && stage_[primitive.inputs[0]] == stage)
        reductions.push_back(&primitive);
    }
    if (!wide_outputs.empty() || !reductions.empty()) write_loop(stage, wide_outputs, reductions);
    if (!reductions.empty()) finish(reductions);
  }

  void write_loop(int stage, const TensorIds& outputs, const std::vector<const Primitive*>& reductions) {
    TensorIds wanted = outputs;
    for (const Primitive* reduction : reductions) {
      wanted.push_back(reduction->inputs[0]);
      line("Lanes v{} = splat({}::start());", reduction->outputs[0], operation(*reduction));
      defined_.insert(reduction->outputs[0]);
    }
    std::set<TensorId> loads;
    for (const TensorId tensor : wanted) hoist(tensor, loads);
    const std::set<TensorId> narrow = defined_;

    line("for (Index first = Index{{split()}} * kUnroll * kAlong + along(); live && first < kLooped;");
    line("     first += Index{{splits()}} * kUnroll * kAlong) {{");
    // All of a turn's loads are issued before the first is used.
    for (const TensorId input : loads)
      line("Pack<{}> raw{}[kUnroll];", name_of(problem_.tensors[input].dtype), input);
    open_unrolled(stage);
    for (const TensorId input : loads) line("raw{}[u] = {};", input, load(input, axes_));
    line("}}");
    open_unrolled(stage);
    for (const TensorId input : loads) {
      line("const Lanes v{0} = widen(raw{0}[u]);", input);
      defined_.insert(input);
    }
    for (const TensorId tensor : wanted) define(tensor);
    for (const TensorId output : outputs) line("{}", store(output));
    for (const Primitive* reduction : reductions) {
      line("EACH_LANE v{0}.at[lane] = {1}::of(v{0}.at[lane], v{2}.at[lane]);", reduction->outputs[0],
           operation(*reduction), reduction->inputs[0]);
    }
    line("}}\n}}");
    defined_ = narrow;
  }

  void open_unrolled(int stage) {
    line("#pragma unroll\nfor (int u = 0; u < kUnroll; ++u) if (first + u * kAlong < kLooped) {{");
    // Every other stage walks backwards, and so starts on what the last one left in the cache.
    line("const Index r = {}(first + u * kAlong);", stage % 2 == 1 ? "kLooped - 1 - " : "");
    write_coordinates(space_.looped, "r");
  }

  void finish(const std::vector<const Primitive*>& reductions) {
    std::string publish;
    std::string collect;
    for (const Primitive* reduction : reductions) {
      const TensorId result = reduction->outputs[0];
      const std::string parts = fmt::format("shared_parts(workspace, {})", reductions_written_++);
      line("combine_block<{}>(v{});", operation(*reduction), result);
      publish += fmt::format("publish(v{}, {});\n", result, parts);
      collect += fmt::format("collect<{}>(v{}, {});\n", operation(*reduction), result, parts);
    }
    line("if (splits() > 1) {{\n{}await_splits();\n{}}}", publish, collect);
    for (const Primitive* reduction : reductions) {
      if (reduction->kind() != Kind::mean) continue;
      line("EACH_LANE v{}.at[lane] *= static_cast<float>(1.0 / {});", reduction->outputs[0],
           problem_.input(*reduction).elements() / problem_.output(*reduction).elements());
    }
  }

  /// Defines, ahead of a loop, the narrow values that `tensor` needs, and collects the wide inputs.
  void hoist(TensorId tensor, std::set<TensorId>& loads) {
    const Primitive* producer = problem_.producer(tensor);
    if (!space_.is_wide(tensor)) {
      define(tensor);
    } else if (producer == nullptr) {
      loads.insert(tensor);
    } else if (producer->kind() == Kind::pointwise) {
      for (const TensorId input : producer->inputs) hoist(input, loads);
    }
  }

  void define(TensorId tensor) {
    if (!defined_.insert(tensor).second) return;
    const Primitive* producer = problem_.producer(tensor);
    if (producer == nullptr || producer->kind() == Kind::first) {
      line("const Lanes v{} = widen({});", tensor,
           load(producer == nullptr ? tensor : producer->inputs[0], space_.kept));
    } else if (is_gather(producer->kind())) {
      text_ += gather_source(space_, *producer);
      defined_.insert(producer->outputs.begin(), producer->outputs.end());
    } else {
      define_pointwise(*producer);
    }
  }

  void define_pointwise(const Primitive& primitive) {
    const TensorId result = primitive.outputs[0];
    std::string operands =
        fmt::format("const double exact = {:a}; const float value = exact", primitive.number("value"));
    char name = 'a';
    for (const TensorId input : primitive.inputs) {
      define(input);
      operands += fmt::format(", {} = v{}.at[lane]", name++, input);
    }
    if (primitive.info->cuda.find("offset") != std::string_view::npos) {
      const TensorType& type = problem_.tensors[result];
      operands += fmt::format("; const Index offset = {} + lane * Index{{{}}}", offset_source(type, axes_),
                              type.strides[space_.inner]);
    }
    line("Lanes v{0};\nEACH_LANE {{ {1}; v{0}.at[lane] = {2}; }}", result, operands, primitive.info->cuda);
  }

  /// At position 0 of the axes that are not listed.
  [[nodiscard]] std::string load(TensorId tensor, const std::vector<size_t>& axes) const {
    const TensorType& type = problem_.tensors[tensor];
    const int64_t stride = std::ranges::count(axes, space_.inner) > 0 ? type.strides[space_.inner] : 0;
    return fmt::format("load<{}>(p{} + {}{})", stride, tensor, offset_source(type, axes),
                       stride == 0 ? "" : left());
  }

  [[nodiscard]] std::string store(TensorId tensor) const {
    const TensorType& type = problem_.tensors[tensor];
    return fmt::format("store<{0}>(p{1} + {2}, v{1}{3});", type.strides[space_.inner], tensor,
                       offset_source(type, axes_), left());
  }

  /// The last argument of a load or store that may be cut short.
  [[nodiscard]] std::string left() const {
    return space_.is_ragged() ? fmt::format(", {} - c{}", space_.shape[space_.inner], space_.inner) : "";
  }

  static std::string_view operation(const Primitive& reduction) {
    return reduction.kind() == Kind::max ? "Max" : "Sum";
  }

  const Space& space_;
  const Problem& problem_;
  const Variant& variant_;
  std::vector<size_t> axes_;
  std::vector<int> stage_;  ///< For each tensor, how many reductions in a row it waits for.
  std::set<TensorId> defined_;
  int reductions_written_ = 0;
  std::string text_;
};

}  // namespace

std::string source_preamble() { return fmt::format("{}\n{}\n", embedded::kRandom, embedded::kElements); }

std::string kernel_preamble(const Problem& problem, int64_t lanes, int64_t threads) {
  const int64_t largest = std::ranges::max(problem.tensors, {}, &TensorType::span).span();
  return fmt::format("{}using Index = unsigned {};\nconstexpr int kLanes = {}, kThreads = {};\n{}",
                     source_preamble(), largest < (1 << 30) ? "int" : "long long", lanes, threads,
                     embedded::kLanes);
}

std::string kernel_signature(const Problem& problem) {
  std::string parameters;
  for (TensorId tensor = 0; tensor < problem.tensors.size(); ++tensor) {
    if (problem.roles[tensor] == Role::internal) continue;
    parameters +=
        fmt::format("{}{}* __restrict__ p{}, ", problem.roles[tensor] == Role::input ? "const " : "",
                    name_of(problem.tensors[tensor].dtype), tensor);
  }
  return fmt::format(
      "extern \"C\" __global__ void __launch_bounds__(kThreads) kernel({}float* workspace) {{\n", parameters);
}

std::string offset_source(const TensorType& type, const std::vector<size_t>& axes, std::string_view name) {
  Names terms;
  for (const size_t axis : axes) {
    if (type.strides[axis] != 0) terms.push_back(fmt::format("{}{} * {}", name, axis, type.strides[axis]));
  }
  return terms.empty() ? "0" : fmt::format("({})", fmt::join(terms, " + "));
}

std::string general_source(const Space& space, const Variant& variant) {
  return KernelWriter(space, variant).write();
}

}  // namespace opcost
