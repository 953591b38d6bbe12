#include "tests/support/interpreter.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "graph/memory_plan.hpp"
#include "graph/reference/reference.hpp"
#include "tuner/verification.hpp"

namespace opcost::test {
namespace {

/// Holds each element in the slot of its first byte.
class Memory {
 public:
  explicit Memory(const Program& program)
      : program_(program), plan_(plan_memory(program)), slots_(plan_.bytes, NAN) {}

  double& at(TensorId tensor, int64_t offset) {
    return slots_.at(plan_.offsets[tensor] + offset * size_of(program_.tensors[tensor].type.dtype));
  }

  template <class Visit>
  void for_each(TensorId tensor, const TensorType& type, Visit visit) {
    Shape point(type.rank());
    do {
      visit(point, at(tensor, type.offset(point)));
    } while (advance(point, type.shape));
  }

  std::vector<double> read(TensorId tensor) {
    std::vector<double> values;
    for_each(tensor, program_.tensors[tensor].type,
             [&](const Shape&, double slot) { values.push_back(slot); });
    return values;
  }

 private:
  const Program& program_;
  MemoryPlan plan_;
  std::vector<double> slots_;
};

}  // namespace

Tensors random_sources(const Program& program, uint64_t seed) {
  Tensors tensors;
  for (const Source& source : program.sources) {
    const TensorType& type = program.tensors[source.tensor].type;
    for (int64_t i = 0; i < type.elements(); ++i) {
      tensors[source.name].push_back(random_element(type.dtype, source.range, seed, i));
    }
    ++seed;
  }
  return tensors;
}

Tensors interpret(const Program& program, const Tensors& sources) {
  Memory memory(program);
  for (const Source& source : program.sources) {
    auto value = sources.at(source.name).begin();
    memory.for_each(source.tensor, program.tensors[source.tensor].type,
                    [&](const Shape&, double& slot) { slot = *value++; });
  }
  std::vector<Step> steps = program.setup;
  steps.append_range(program.steps);
  for (const Step& step : steps) {
    // Through its key, as the worker gets it.
    const Problem problem = parse_key(program.problems[step.problem].key);
    Reference reference(problem,
                        [&](TensorId input, int64_t offset, int64_t stride, std::span<double> values) {
                          for (double& value : values)
                            value = memory.at(step.arguments[input], std::exchange(offset, offset + stride));
                        });
    // An output may take the place of an input, so all are worked out before any is written.
    std::vector<std::pair<double*, double>> writes;
    for (const TensorId output : problem.with_role(Role::output)) {
      if (problem.tensors[output].dtype == DType::opaque) continue;
      memory.for_each(step.arguments[output], problem.tensors[output], [&](const Shape& point, double& slot) {
        writes.emplace_back(&slot, reference.at(output, point));
      });
    }
    for (const auto& [slot, value] : writes) *slot = value;
    for (const auto& [original, tensor] : step.comparisons) {
      if (!agree({{"", memory.read(tensor)}}, {{"", memory.read(original)}}))
        throw std::runtime_error("a check fails after " + program.problems[step.problem].key);
    }
  }
  Tensors results;
  for (const Result& result : program.results) results[result.name] = memory.read(result.tensor);
  return results;
}

double relative_error(const std::vector<double>& actual, const std::vector<double>& expected) {
  if (actual.size() != expected.size()) return HUGE_VAL;
  double difference = 0;
  double size = 1e-30;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / size);
}

bool agree(const Tensors& actual, const Tensors& expected) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-7 * (1 + std::abs(a)); };
  return std::ranges::equal(actual, expected, [&](const auto& a, const auto& b) {
    return a.first == b.first && std::ranges::equal(a.second, b.second, close);
  });
}

}  // namespace opcost::test
