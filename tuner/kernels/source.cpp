#include "tuner/kernels/source.hpp"

#include <algorithm>
#include <set>
#include <utility>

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
        patch_(variant.patch(space)),
        axes_(space.axes()),
        turn_bytes_(variant.turn_bytes(space)) {
    if (turn_bytes_ > 0) unstashed_ = space.reread;
    int64_t bytes = 0;
    for (const TensorId tensor : unstashed_) {
      stash_offsets_[tensor] = turn_bytes_ / space.reread_bytes() * bytes;
      bytes += space.lanes * size_of(problem_.tensors[tensor].dtype);
    }
  }

  std::string write() && {
    write_head();
    bool backwards = false;
    for (const Space::Stage& stage : space_.stages) {
      for (const TensorId output : stage.narrow_outputs) {
        define(output);
        line("if (live && split() == 0 && along() == 0) {}", store(output, space_.kept));
      }
      if (!stage.wide_outputs.empty() || !stage.reductions.empty()) write_loop(stage, backwards);
      if (!stage.reductions.empty()) finish(stage.reductions);
      // So that a stage starts on what the last one left in the cache.
      backwards = !backwards;
    }
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  [[nodiscard]] bool has_patches() const { return !space_.patched.empty(); }

  void write_head() {
    const int64_t kept = space_.kept_steps();
    text_ = tiled_preamble(problem_,
                           {space_.lanes, variant_.threads, variant_.across, ceil_div(kept, variant_.across),
                            space_.inner_is_kept(), space_.reductions > 0});
    line("constexpr int kUnroll = {};", has_patches() ? element_count(patch_) : variant_.unroll);
    line("constexpr Index kKept = {}, kLooped = {};", kept, space_.steps(space_.looped, patch_));
    text_ += kernel_signature(problem_);
    line("constexpr Index kTurn = kAlong * {};", has_patches() ? "1" : "kUnroll");
    if (turn_bytes_ > 0) line("const Index stashed_turns = stash_bytes() / {};", turn_bytes_);
    line("const Index slot = Index{{tile()}} * kAcross + across();");
    line("const bool live = slot < kKept && (kThreads % kAcross == 0 || along() < kAlong);");
    line("const Index k = slot < kKept ? slot : 0;");
    write_coordinates(space_.kept, "k");
    for (const Primitive& primitive : problem_.primitives) {
      if (is_gathered(problem_, primitive)) text_ += gather_source(space_, variant_, primitive).setup;
    }
  }

  void write_coordinates(const std::vector<size_t>& axes, std::string_view position) {
    int64_t below = space_.steps(axes, patch_);
    int64_t patch_below = element_count(patch_);
    for (const size_t axis : axes) {
      const int64_t steps = space_.steps(axis, patch_);
      const std::string wrap = axis == axes.front() ? "" : fmt::format(" % {}", steps);
      std::string within =
          patch_[axis] == 1 ? "0" : fmt::format("u / {} % {}", patch_below /= patch_[axis], patch_[axis]);
      if (space_.shifts && axis == space_.inner)
        within =
            fmt::format("0 - {} % kLanes", row_offset(TensorType::packed(DType::fp32, space_.shape), axes_));
      line("const Index b{0} = {1} / {2}{3} * {4}, u{0} = {5}, c{0} = b{0} + u{0};", axis, position,
           below /= steps, wrap, axis == space_.inner ? space_.lanes : patch_[axis], within);
    }
  }

  void write_loop(const Space::Stage& stage, bool backwards) {
    for (const Primitive& reduction : stage.reductions) {
      line("Lanes v{} = splat({}::start());", reduction.outputs[0], operation(reduction));
      defined_.insert(reduction.outputs[0]);
    }
    for (const TensorId tensor : stage.narrow_values) define(tensor);
    const std::set<TensorId> narrow = defined_;

    if (turn_bytes_ == 0) {
      line(
          "for (Index first = split() * kTurn + along(); live && first < kLooped; first += splits() * kTurn) "
          "{{");
    } else {
      line("for (Index n = 0, turns = (kLooped - 1) / (splits() * kTurn) + 1; live && n < turns; ++n) {{");
      line("const Index turn = {}n, first = (turn * splits() + split()) * kTurn + along();",
           backwards ? "turns - 1 - " : "");
    }
    write_loads(stage.loads);
    open_unrolled();
    for (const TensorId input : stage.loads) {
      line("const Lanes v{0} = widen(raw{0}[u]);", input);
      defined_.insert(input);
      stash(input, fmt::format("raw{}[u]", input));
    }
    for (const TensorId output : stage.wide_outputs) {
      define(output);
      line("{}", store(output, axes_));
      stash(output, narrowed(output));
    }
    for (const Primitive& reduction : stage.reductions) accumulate(reduction);
    line("}} }}\n}}");
    defined_ = narrow;
  }

  /// All of a turn's loads are issued before the first is used.
  void write_loads(const std::set<TensorId>& loads) {
    std::string from_memory;
    std::string from_stash;
    for (const TensorId input : loads) {
      line("Pack<{}> raw{}[kUnroll];", type_of(input), input);
      const std::string read = fmt::format("raw{}[u] = {};\n", input, load(input));
      const bool stashed = stash_offsets_.contains(input) && !unstashed_.contains(input);
      from_memory += read;
      from_stash += stashed ? fmt::format("raw{}[u] = load<1>({});\n", input, stash_place(input)) : read;
    }
    if (from_stash != from_memory) {
      line("if (turn < stashed_turns) {{");
      open_unrolled();
      line("{}}} }} }} else", from_stash);
    }
    line("{{");
    open_unrolled();
    line("{}}} }} }}", from_memory);
  }

  /// Opens two braces.
  void open_unrolled() {
    line("#pragma unroll\nfor (int u = 0; u < kUnroll; ++u) {{");
    line("const Index r = first{};", has_patches() ? "" : " + u * kAlong");
    write_coordinates(space_.looped, "r");
    Names tests = {"r < kLooped"};
    for (const size_t axis : space_.patched) {
      if (space_.shape[axis] % patch_[axis] != 0)
        tests.push_back(fmt::format("c{} < {}", axis, space_.shape[axis]));
    }
    line("if ({}) {{", fmt::join(tests, " && "));
  }

  void stash(TensorId tensor, const std::string& pack) {
    if (unstashed_.erase(tensor) > 0)
      line("if (turn < stashed_turns) store<1>({}, {});", stash_place(tensor), pack);
  }

  [[nodiscard]] std::string stash_place(TensorId tensor) const {
    return fmt::format("stashed<{}>(turn * {} + {}, u)", type_of(tensor), turn_bytes_,
                       stash_offsets_.at(tensor));
  }

  void accumulate(const Primitive& reduction) {
    define(reduction.inputs[0]);
    std::string terms = fmt::format("v{}", reduction.inputs[0]);
    if (space_.is_ragged())
      terms = fmt::format("within({}, {}, {}::start())", terms, stretch(), operation(reduction));
    line("accumulate<{}>(v{}, {});", operation(reduction), reduction.outputs[0], terms);
  }

  void finish(const std::vector<Primitive>& reductions) {
    std::string publish;
    std::string collect;
    for (const Primitive& reduction : reductions) {
      const TensorId result = reduction.outputs[0];
      const std::string parts = fmt::format("shared_parts(workspace, {})", reductions_written_++);
      line("combine_block<{}>(v{});", operation(reduction), result);
      publish += fmt::format("publish(v{}, {});\n", result, parts);
      collect += fmt::format("collect<{}>(v{}, {});\n", operation(reduction), result, parts);
    }
    line("if (splits() > 1) {{\n{}await_splits();\n{}}}", publish, collect);
    for (const Primitive& reduction : reductions) {
      if (reduction.kind() != Kind::mean) continue;
      line("EACH_LANE v{}.at[lane] *= static_cast<float>(1.0 / {});", reduction.outputs[0],
           problem_.input(reduction).elements() / problem_.output(reduction).elements());
    }
  }

  void define(TensorId tensor) {
    if (!defined_.insert(tensor).second) return;
    const Primitive* producer = problem_.producer(tensor);
    if (producer == nullptr) {
      line("const Lanes v{} = widen({});", tensor, load(tensor));
    } else if (producer->kind() == Kind::first) {
      define_first(*producer);
    } else if (producer->kind() == Kind::pointwise) {
      define_pointwise(*producer);
    } else {
      text_ += gather_source(space_, variant_, *producer).body;
      defined_.insert(producer->outputs.begin(), producer->outputs.end());
    }
  }

  /// Works its input out in a scope of its own, at position 0 of the looped axes.
  void define_first(const Primitive& primitive) {
    const std::set<TensorId> outside = defined_;
    const std::vector<size_t> axes = std::exchange(axes_, space_.kept);
    line("Lanes v{};\n{{", primitive.outputs[0]);
    define(primitive.inputs[0]);
    line("v{} = v{};\n}}", primitive.outputs[0], primitive.inputs[0]);
    axes_ = axes;
    defined_ = outside;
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
    if (primitive.info->uses_offset()) {
      const TensorType& type = problem_.tensors[result];
      operands += fmt::format("; const Index lanes_offset = {}, lane_offset = lane * Index{{{}}}",
                              offset_source(type, axes_), inner_stride(type, axes_));
    }
    line("Lanes v{0};\nEACH_LANE {{ {1}; v{0}.at[lane] = {2}; }}", result, operands, primitive.info->cuda);
  }

  [[nodiscard]] int64_t inner_stride(const TensorType& type, const std::vector<size_t>& axes) const {
    return std::ranges::contains(axes, space_.inner) ? type.strides[space_.inner] : 0;
  }

  [[nodiscard]] std::string row_offset(const TensorType& type, std::vector<size_t> axes) const {
    std::erase(axes, space_.inner);
    return offset_source(type, axes);
  }

  [[nodiscard]] std::string stretch() const {
    return fmt::format("Stretch{{c{}, {}}}", space_.inner, space_.shape[space_.inner]);
  }

  /// A load's or store's template arguments and place, at position 0 of the axes that are not listed.
  [[nodiscard]] std::string access(TensorId tensor, const std::vector<size_t>& axes) const {
    const TensorType& type = problem_.tensors[tensor];
    const int64_t stride = inner_stride(type, axes);
    if (stride == 0 || !space_.is_ragged())
      return fmt::format("<{}>(p{} + {}", stride, tensor, offset_source(type, axes));
    return fmt::format("<{}, {}>(p{} + {}, {}", stride, type.shape == space_.shape, tensor,
                       row_offset(type, axes), stretch());
  }

  [[nodiscard]] std::string load(TensorId tensor) const {
    return fmt::format("load{})", access(tensor, axes_));
  }
  [[nodiscard]] std::string store(TensorId tensor, const std::vector<size_t>& axes) const {
    return fmt::format("store{}, {});", access(tensor, axes), narrowed(tensor));
  }
  [[nodiscard]] std::string narrowed(TensorId tensor) const {
    return fmt::format("narrow<{}>(v{})", type_of(tensor), tensor);
  }
  [[nodiscard]] std::string type_of(TensorId tensor) const { return name_of(problem_.tensors[tensor].dtype); }

  static std::string_view operation(const Primitive& reduction) {
    if (reduction.kind() == Kind::log_sum_exp) return "LogSumExp";
    return reduction.kind() == Kind::max ? "Max" : "Sum";
  }

  const Space& space_;
  const Problem& problem_;
  const Variant& variant_;
  Shape patch_;
  std::vector<size_t> axes_;  ///< Those that have coordinates here.
  std::set<TensorId> defined_;
  std::map<TensorId, int64_t> stash_offsets_;  ///< Within a turn's part of the stash.
  int64_t turn_bytes_;
  std::set<TensorId> unstashed_;  ///< Those of them that no stage has put there yet.
  int reductions_written_ = 0;
  std::string text_;
};

}  // namespace

Shape Variant::patch(const Space& space) const {
  Shape sizes = space.least_patch;
  const std::vector<size_t>& axes = space.patched;
  if (!axes.empty()) sizes[axes.back()] *= unroll;
  if (axes.size() > 1 && rows > 0) sizes[axes[axes.size() - 2]] *= rows;
  return sizes;
}

int64_t Variant::turns(const Space& space) const {
  return ceil_div(space.steps(space.looped, patch(space)),
                  threads / across * (space.patched.empty() ? unroll : 1));
}

int64_t Variant::turn_bytes(const Space& space) const {
  return turns(space) > 1 ? threads * unroll * space.reread_bytes() : 0;
}

std::string source_preamble() { return fmt::format("{}\n{}\n", embedded::kRandom, embedded::kElements); }

std::string kernel_preamble(const Problem& problem, int64_t lanes, int64_t threads) {
  const int64_t largest = std::ranges::max(problem.tensors, {}, &TensorType::span).span();
  return fmt::format("{}using Index = unsigned {};\nconstexpr int kLanes = {}, kThreads = {};\n{}",
                     source_preamble(), largest < (1 << 30) ? "int" : "long long", lanes, threads,
                     embedded::kLanes);
}

std::string tiled_preamble(const Problem& problem, const Tiling& tiling) {
  return fmt::format(
      "{}constexpr int kAcross = {};\nconstexpr Index kTiles = {};\n"
      "constexpr bool kInnerIsKept = {}, kReduces = {}, kCoarse = {};\n{}{}",
      kernel_preamble(problem, tiling.lanes, tiling.threads), tiling.across, tiling.tiles,
      tiling.inner_is_kept, tiling.reduces, widest_lanes(problem) > 4, embedded::kMath, embedded::kBlock);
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
