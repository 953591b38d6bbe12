#include "tuner/execution.hpp"

#include "graph/memory_plan.hpp"
#include "tuner/tensor_file.hpp"

namespace opcost {

std::vector<Execution::Port> bind_sources(const Program& program, const RunFiles& files) {
  TensorFiles opened;
  std::vector<Execution::Port> ports;
  for (const Source& source : program.sources) {
    Execution::Port port{source.name, program.tensors[source.tensor].type, 0,
                         source.is_weight() ? files.weights : files.inputs, source.range};
    if (!port.file.empty()) {
      const TensorFile& file = opened.at(port.file);
      if (source.is_weight() || source.use == Source::Use::input || file.contains(port.name)) {
        file.require(port.name, port.type);
      } else {
        port.file.clear();
      }
    }
    ports.push_back(std::move(port));
  }
  return ports;
}

Execution plan_execution(const Schedule& schedule, const RunFiles& files) {
  const Program& program = schedule.program;
  const MemoryPlan memory = plan_memory(program);
  Execution execution{
      .sources = bind_sources(program, files), .bytes = memory.bytes, .results_file = files.results};
  for (size_t i = 0; i < program.problems.size(); ++i) {
    execution.choices.push_back({program.problems[i].key, schedule.costs[i].best.algorithm});
  }
  for (const Step& step : program.steps) {
    Execution::Launch& launch = execution.launches.emplace_back(Execution::Launch{step.problem, {}});
    for (const TensorId tensor : step.arguments) launch.offsets.push_back(memory.offsets[tensor]);
  }
  for (size_t i = 0; i < program.sources.size(); ++i)
    execution.sources[i].offset = memory.offsets[program.sources[i].tensor];
  for (const Result& result : program.results) {
    execution.results.push_back(
        {result.name, program.tensors[result.tensor].type, memory.offsets[result.tensor]});
  }
  return execution;
}

}  // namespace opcost
