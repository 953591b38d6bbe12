#include <algorithm>
#include <cmath>

#include "graph/error.hpp"
#include "tuner/cuda/bench.hpp"
#include "tuner/race.hpp"
#include "tuner/tensor_file.hpp"

namespace opcost {
namespace {

void load_sources(const Harness& harness, char* memory, const Execution& execution) {
  TensorFiles files;
  uint64_t seed = 0;
  for (const Execution::Port& source : execution.sources) {
    if (source.file.empty()) {
      harness.fill(memory + source.offset, source.type, source.range, seed++);
    } else {
      const HostTensor tensor = files.at(source.file).read(source.name, source.type);
      harness.stream().upload(memory + source.offset, tensor.data.data(), tensor.data.size());
    }
  }
}

void save_results(const Harness& harness, const char* memory, const Execution& execution) {
  std::map<std::string, HostTensor> tensors;
  for (const Execution::Port& result : execution.results) {
    HostTensor& tensor = tensors[result.name] = {result.type, std::vector<char>(result.type.span_bytes())};
    harness.stream().download(tensor.data.data(), memory + result.offset, tensor.data.size());
  }
  write_tensor_file(execution.results_file, tensors);
}

/// Memory was poisoned, so a step that read what no step had written shows here too.
Names results_not_finite(const Harness& harness, char* memory, const Execution& execution) {
  Names faults;
  for (const Execution::Port& result : execution.results) {
    harness.forget_findings();
    harness.count_bad(memory + result.offset, result.type);
    if (const uint64_t bad = harness.findings().bad_elements; bad > 0) {
      faults.push_back(fmt::format("{} elements of '{}' are not finite", bad, result.name));
    }
  }
  return faults;
}

/// Each step is held to the reference by itself, so this looks for a mistake in the wiring, which is never
/// small. A launch's outputs count together, since a small one may be a sum that cancels.
std::optional<std::string> mismatch(const Harness& harness, char* memory, const Execution::Launch& launch) {
  constexpr double kTolerance = 1.0 / 16;
  harness.forget_findings();
  for (const Execution::Comparison& one : launch.comparisons)
    harness.compare(memory + one.offset, memory + one.original_offset, one.type);
  const Harness::Findings found = harness.findings();
  if (found.squared_differences <= kTolerance * kTolerance * found.squares) return std::nullopt;
  return fmt::format("differs by {:.0f}% from the steps that it replaces",
                     100 * std::sqrt(found.squared_differences / found.squares));
}

/// Queues the loading of sources and the setup, and gives what queues any other launch.
auto set_up(const Harness& harness, const Execution& execution,
            const std::vector<std::shared_ptr<Plan>>& plans, char* memory) {
  load_sources(harness, memory, execution);
  const auto enqueue = [&, memory](const Execution::Launch& launch) {
    std::vector<void*> pointers;
    for (const int64_t offset : launch.offsets) pointers.push_back(memory + offset);
    plans[launch.choice]->launch(pointers, memory + execution.bytes, harness.stream().get());
  };
  std::ranges::for_each(execution.setup, enqueue);
  return enqueue;
}

}  // namespace

int64_t workspace_for(const std::vector<std::shared_ptr<Plan>>& plans) {
  int64_t bytes = 0;
  for (const auto& plan : plans) bytes = std::max(bytes, plan->workspace_bytes());
  return bytes;
}

Replay start_graph(const Harness& harness, const Execution& execution,
                   const std::vector<std::shared_ptr<Plan>>& plans, char* memory) {
  const auto enqueue = set_up(harness, execution, plans, memory);
  return {harness.stream(), [&] { std::ranges::for_each(execution.launches, enqueue); }};
}

RunReport execute_graph(Rig& rig, const Execution& execution,
                        const std::vector<std::shared_ptr<Plan>>& plans) {
  const std::scoped_lock lock(rig.mutex);
  Harness& harness = rig.harness;
  rig.workspace.release();
  rig.tensors.reserve(execution.bytes + workspace_for(plans));
  char* const memory = rig.tensors.data();
  harness.poison(memory, execution.bytes);
  if (execution.is_check) {
    const auto enqueue = set_up(harness, execution, plans, memory);
    RunReport report;
    for (const Execution::Launch& launch : execution.launches) {
      enqueue(launch);
      if (const auto fault = mismatch(harness, memory, launch))
        report.faults.push_back(fmt::format("{} {}", execution.choices[launch.choice].key, *fault));
    }
    return report;
  }

  const Replay step = start_graph(harness, execution, plans, memory);
  step.launch(harness.stream());
  RunReport report{.faults = results_not_finite(harness, memory, execution)};
  if (!execution.results_file.empty()) save_results(harness, memory, execution);

  const std::vector<double> samples = harness.sustained_us(step);
  // Any of three looks will do: a desktop's compositor may take one short turn.
  if (!harness.undisturbed() && !harness.undisturbed() && !harness.undisturbed())
    throw Error(Exit::no_gpu, kGpuDisturbed);
  report.run_us = median(samples);
  report.spread_us = spread(samples);
  return report;
}

}  // namespace opcost
