#include <algorithm>
#include <random>
#include <set>

#include <fmt/format.h>

#include "tuner/cuda/cudnn_attention.hpp"
#include "tuner/cuda/cudnn_translator.hpp"
#include "tuner/cuda/libraries.hpp"

namespace opcost {

namespace {

// In the order of cuDNN's enum. A value past the end is spelled as its number.
const Names kNoteNames = split(
    "tensor_core down_convert_inputs reduced_precision_reduction fft nondeterministic winograd winograd_4x4 "
    "winograd_6x6 winograd_13x13 strict_nan_propagation",
    ' ');
/// Room for the knobs or notes of an engine, in later versions of cuDNN too.
constexpr int64_t kMostListed = 32;

std::string spelled(const Names& names, size_t value) {
  return value < names.size() ? names[value] : std::to_string(value);
}

cudnnBackendKnobType_t knob_type(const std::string& name) {
  return static_cast<cudnnBackendKnobType_t>(cudnn_knob_type(name));
}

struct Knob {
  std::string name;
  int64_t least;
  int64_t most;
  int64_t step;

  /// Every other value of a short range, and a few steps and factors away in a long one; nearest first.
  [[nodiscard]] Shape around(int64_t value) const {
    constexpr int64_t kShortRange = 48;
    std::set<int64_t> values = {least, value / 4, value / 2, value * 2, value * 4, most};
    const int64_t reach = (most - least) / step <= kShortRange ? kShortRange : 4;
    for (int64_t steps = -reach; steps <= reach; ++steps) values.insert(value + steps * step);
    Shape valid;
    std::ranges::copy_if(values, std::back_inserter(valid), [&](int64_t other) {
      return other != value && other >= least && other <= most && (other - least) % step == 0;
    });
    std::ranges::stable_sort(valid, {}, [&](int64_t other) { return std::abs(other - value); });
    return valid;
  }
};

std::vector<Knob> knobs_of(const Descriptor& engine) {
  std::vector<Knob> knobs;
  for (const Descriptor& info : engine.read_descriptors(CUDNN_ATTR_ENGINE_KNOB_INFO,
                                                        CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, kMostListed)) {
    knobs.push_back(
        {spelled(cudnn_knob_names(), info.read<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_INFO_TYPE)),
         info.read<int64_t>(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE),
         info.read<int64_t>(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE),
         std::max<int64_t>(1, info.read<int64_t>(CUDNN_ATTR_KNOB_INFO_STRIDE))});
  }
  return knobs;
}

/// Not yet finalized.
Descriptor configure(const Descriptor& engine, const Algorithm& algorithm) {
  std::vector<Descriptor> choices;
  for (const auto& [name, value] : algorithm.knobs) {
    choices.push_back(Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, knob_type(name))
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
                          .finalize());
  }
  return Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
      .set(CUDNN_ATTR_ENGINECFG_ENGINE, engine)
      .set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, choices);
}

class CudnnPlan : public Plan {
 public:
  CudnnPlan(std::shared_ptr<Cudnn> cudnn, Descriptor plan, std::vector<Role> roles,
            std::vector<float> constants)
      : cudnn_(std::move(cudnn)),
        plan_(std::move(plan)),
        roles_(std::move(roles)),
        constants_(std::move(constants)) {}

  [[nodiscard]] int64_t workspace_bytes() const override {
    return plan_.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  }

  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    std::vector<int64_t> ids;
    std::vector<void*> pointers;
    for (size_t id = 0; id < tensors.size() + constants_.size(); ++id) {
      if (id < tensors.size() && roles_[id] == Role::internal) continue;
      ids.push_back(static_cast<int64_t>(id));
      pointers.push_back(id < tensors.size() ? tensors[id]
                                             : const_cast<float*>(&constants_[id - tensors.size()]));
    }
    const Descriptor arguments = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                     .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                                     .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
                                     .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
                                     .finalize();
    check(cudnnBackendExecute(cudnn_->on(stream), plan_.get(), arguments.get()));
  }

 private:
  std::shared_ptr<Cudnn> cudnn_;
  Descriptor plan_;
  std::vector<Role> roles_;
  std::vector<float> constants_;
};

class CudnnLibrary : public Library {
 public:
  CudnnLibrary(std::shared_ptr<Cudnn> cudnn, Problem problem, Descriptor graph, std::vector<float> constants)
      : cudnn_(std::move(cudnn)),
        graph_(std::move(graph)),
        problem_(std::move(problem)),
        constants_(std::move(constants)),
        true_fp32_(problem_.dtype_name() == "fp32" && problem_.flops() > 0) {}

  [[nodiscard]] std::string name() const override { return "cudnn"; }

  std::vector<Candidate> list(Reach reach) override {
    std::vector<Candidate> found;
    if (reach == Reach::suggested) {
      ask_heuristic(CUDNN_HEUR_MODE_A, found);
      ask_heuristic(CUDNN_HEUR_MODE_B, found);
      return found;
    }
    ask_heuristic(CUDNN_HEUR_MODE_FALLBACK, found);
    const auto count = graph_.read<int64_t>(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
    for (int64_t index = 0; index < count; ++index) {
      if (!listed_engines_.contains(index)) add_left_out(index, found);
    }
    return found;
  }

  std::vector<Candidate> neighbours(const Candidate& candidate) override {
    const Descriptor engine = engine_of(candidate.algorithm).finalize();
    std::multimap<size_t, Candidate> by_distance;
    for (const Knob& knob : knobs_of(engine)) {
      const auto current = candidate.algorithm.knobs.find(knob.name);
      size_t distance = 0;
      for (const int64_t value : knob.around(
               current == candidate.algorithm.knobs.end() ? knob.least - knob.step : current->second)) {
        const Candidate other{candidate.algorithm.with(knob.name, value), candidate.build_cost,
                              candidate.notes};
        if (configure(engine, other.algorithm).try_finalize()) by_distance.emplace(distance++, other);
      }
    }
    std::vector<Candidate> found;
    for (const auto& entry : by_distance) found.push_back(entry.second);
    return found;
  }

  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    if (problem_.lead().kind() == Kind::attention) {
      std::map<cudnnBackendKnobType_t, int64_t> knobs;
      for (const auto& [name, value] : algorithm.knobs) knobs[knob_type(name)] = value;
      return attention_plan(cudnn_, problem_, parse_number<int64_t>(algorithm.engine).value_or(-1), knobs);
    }
    Descriptor plan =
        on_device(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    if (cudnn_->building) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, cudnn_->building.get());
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
             configure(engine_of(algorithm).finalize(), algorithm).finalize());
    std::vector<Role> roles = problem_.roles;
    // cuDNN knows an accumulator only as the output.
    if (const auto accumulator = problem_.accumulator()) roles[*accumulator] = Role::internal;
    return std::make_shared<CudnnPlan>(cudnn_, plan.finalize(), roles, constants_);
  }

 private:
  [[nodiscard]] Descriptor on_device(cudnnBackendDescriptorType_t type, Descriptor::Attribute device) const {
    Descriptor descriptor(type);
    if (cudnn_->described_device) descriptor.set(device, *cudnn_->described_device);
    return descriptor;
  }

  /// Not yet finalized.
  [[nodiscard]] Descriptor engine_of(const Algorithm& algorithm) const {
    return on_device(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_DEVICEPROP)
        .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_)
        .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, parse_number<int64_t>(algorithm.engine).value_or(-1));
  }

  /// Without knobs. None for an engine that would compute in less than the problem's precision.
  [[nodiscard]] std::optional<Candidate> candidate_of(const Descriptor& engine) const {
    Candidate candidate{{name(), std::to_string(engine.read<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)), {}}};
    for (const auto note :
         engine.read_all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMostListed)) {
      if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
          (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && true_fp32_))
        return std::nullopt;
      candidate.notes.push_back(spelled(kNoteNames, note));
    }
    const auto behaviour =
        engine.read_all<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMostListed);
    if (std::ranges::contains(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION))
      candidate.build_cost = BuildCost::heavy;
    return candidate;
  }

  void ask_heuristic(cudnnBackendHeurMode_t mode, std::vector<Candidate>& found) {
    Descriptor heuristic = on_device(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    std::vector<Descriptor> configs;
    try {
      const int64_t count = heuristic.finalize().count(CUDNN_ATTR_ENGINEHEUR_RESULTS);
      configs = heuristic.read_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                           count);
    } catch (const Refusal&) {
      return;  // Its way of saying that it knows no engine for this graph.
    }
    for (const Descriptor& config : configs) {
      const Descriptor engine =
          config.read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      listed_engines_.insert(engine.read<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
      std::optional<Candidate> candidate = candidate_of(engine);
      if (!candidate) continue;
      for (const Descriptor& choice : config.read_descriptors(
               CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMostListed)) {
        const auto type = choice.read<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE);
        candidate->algorithm.knobs[spelled(cudnn_knob_names(), type)] =
            choice.read<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
      }
      candidate->by_default = mode == CUDNN_HEUR_MODE_A;
      found.push_back(std::move(*candidate));
    }
  }

  /// With its default knobs, or else the first valid ones of a seeded draw: most combinations are not.
  void add_left_out(int64_t index, std::vector<Candidate>& found) const {
    constexpr int kMostDraws = 200;
    const Descriptor engine = engine_of({name(), std::to_string(index), {}});
    std::optional<Candidate> candidate = engine.try_finalize() ? candidate_of(engine) : std::nullopt;
    if (!candidate) return;
    const std::vector<Knob> knobs = knobs_of(engine);
    std::minstd_rand random(index + 1);
    for (int draw = 0; !configure(engine, candidate->algorithm).try_finalize(); ++draw) {
      if (knobs.empty() || draw == kMostDraws) return;
      for (const Knob& knob : knobs) {
        const int64_t values = std::max<int64_t>(1, (knob.most - knob.least) / knob.step + 1);
        candidate->algorithm.knobs[knob.name] =
            knob.least + static_cast<int64_t>(random()) % values * knob.step;
      }
    }
    found.push_back(std::move(*candidate));
  }

  std::shared_ptr<Cudnn> cudnn_;
  Descriptor graph_;
  Problem problem_;
  std::vector<float> constants_;
  bool true_fp32_;
  std::set<int64_t> listed_engines_;
};

}  // namespace

std::shared_ptr<Library> cudnn_library(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem) {
  if (problem.lead().kind() == Kind::attention) {
    const std::optional<Descriptor> graph = attention_graph(cudnn, problem);
    return graph ? std::make_shared<CudnnLibrary>(cudnn, problem, *graph, std::vector<float>{}) : nullptr;
  }
  std::optional<CudnnGraph> translated = to_cudnn_graph(problem);
  if (!translated) return nullptr;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (cudnn->building) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, cudnn->building.get());
  if (!graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, translated->operations).try_finalize()) return nullptr;
  return std::make_shared<CudnnLibrary>(cudnn, problem, graph, std::move(translated->constants));
}

}  // namespace opcost
