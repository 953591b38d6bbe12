// The module opcost.native._runner. It alone of the package's modules links CUDA.

#include <bit>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "tools/cli/commands.hpp"
#include "tools/cli/estimate.hpp"
#include "tuner/cuda/backend.hpp"
#include "tuner/cuda/bench.hpp"
#include "tuner/thread_pool.hpp"
#include "tuner/worker.hpp"

namespace opcost {
namespace {

namespace nb = nanobind;

GpuBackend& backend() {
  // Never destroyed: CUDA may be gone by the time statics are.
  static GpuBackend* const instance = start_cuda_backend().release();
  return *instance;
}

/// PyTorch gives addresses and streams as numbers.
template <class Pointer>
Pointer pointer(uintptr_t address) {
  return std::bit_cast<Pointer>(address);
}

/// Its name, type, shape, strides and offset in bytes.
using Place = std::tuple<std::string, std::string, Shape, Shape, int64_t>;

Place place_of(const Execution::Port& port) {
  return {port.name, name_of(port.type.dtype), port.type.shape, port.type.strides, port.offset};
}

/// A tuned inference schedule, as one CUDA graph over memory that the caller owns.
struct Graph {
  /// From the words of `opcost run`. It keeps an ONNX file's weights in `scratch_file` until start().
  Graph(const Names& words, const std::string& scratch_file) {
    const Options options = parse_options(words);
    const std::vector<Model> models = options.models();
    const Model& model = models.front();
    if (models.size() > 1) reject("a Runner takes one value for each size");
    if (model.mode != Mode::infer) reject("a Runner runs inference, but {} is in training", model.name);
    std::vector<Program> programs = options.programs(model);
    RunFiles files{.weights = options.files.weights};
    if (files.weights.empty()) write_stored_weights(model, programs.front(), files.weights = scratch_file);
    bind_sources(programs.front(), files);

    const Costs costs(options, backend().environment());
    const Estimate estimate(model, std::move(programs), costs, options.cache());
    if (!estimate.totals()) reject("{} has not been tuned on this GPU: {}", model.name, costs.description());
    const Schedule& schedule = estimate.schedule();
    execution = plan_execution(schedule, files);
    for (size_t i = 0; i < execution.sources.size(); ++i) {
      if (schedule.program.sources[i].use == Source::Use::input)
        inputs.push_back(place_of(execution.sources[i]));
    }
    std::ranges::transform(execution.results, std::back_inserter(outputs), place_of);

    ThreadPool compilers(core_count());
    std::vector<std::future<std::shared_ptr<Plan>>> building;
    for (const Execution::Choice& choice : execution.choices) {
      building.push_back(compilers.submit([&] {
        return build_stored(backend(), parse_key(choice.key), Algorithm::parse(choice.algorithm));
      }));
    }
    for (auto& plan : building) plans.push_back(plan.get());
  }

  /// Of its tensors and its workspace.
  [[nodiscard]] int64_t bytes() const { return execution.bytes + workspace_for(plans); }

  /// Once it returns, the weights are in place and the setup has run.
  void start(uintptr_t memory) {
    Rig& rig = backend().rig();
    const std::scoped_lock lock(rig.mutex);
    replay.emplace(start_graph(rig.harness, execution, plans, pointer<char*>(memory)));
    rig.harness.stream().wait();
  }

  void launch(uintptr_t stream) const { replay.value().launch(pointer<cudaStream_t>(stream)); }

  Execution execution;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::vector<std::shared_ptr<Plan>> plans;
  std::optional<Replay> replay;
};

}  // namespace
}  // namespace opcost

NB_MODULE(_runner, module) {
  using namespace opcost;
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Graph>(std::move(module), "Graph")
      .def(nb::init<const Names&, const std::string&>(), Unlocked())
      .def_ro("inputs", &Graph::inputs)
      .def_ro("outputs", &Graph::outputs)
      .def_prop_ro("bytes", &Graph::bytes)
      .def("start", &Graph::start, Unlocked())
      .def("launch", &Graph::launch, Unlocked());
}
