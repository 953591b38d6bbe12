// Tests that need a GPU. They skip where there is none.

#include <random>

#include "tests/support/interpreter.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/cuda/backend.hpp"
#include "tuner/cuda/status.hpp"
#include "tuner/element.hpp"
#include "tuner/search.hpp"
#include "tuner/tensor_file.hpp"

namespace opcost::test {
namespace {

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) GTEST_SKIP() << "no GPU";
  }

  static Backend& backend() {
    // Never destroyed: CUDA may be gone by the time statics are.
    static Backend* const instance = start_cuda_backend().release();
    return *instance;
  }

  /// Each problem of these operators must have a verified winner, and no kernel of ours may be wrong.
  static void expect_winners(const Names& operators, Effort effort) {
    std::set<std::string> keys;
    for (const std::string& fields : operators) {
      for (const Program& program : single(fields).programs()) {
        for (const KeyedProblem& problem : program.problems) keys.insert(problem.key);
      }
    }
    Workshop workshop{backend(), {}};
    ThreadPool searches(2 * core_count());
    for (const std::string& key : keys) {
      searches.post([&] {
        const Tuning tuning = search(workshop, {key}, effort, {}).value();
        EXPECT_NE(best_of(tuning), nullptr) << key << ": " << tuning.failure;
        for (const Measurement& m : tuning.measurements) {
          if (!m.algorithm.starts_with("opcost")) continue;
          EXPECT_THAT(m.failure, testing::AnyOf("", HasSubstr("cannot all run at once")))
              << m.algorithm << " on " << key;
        }
      });
    }
  }
};

TEST_F(Gpu, TunesEveryOperatorInEveryTypeLayoutAndMode) {
  std::minstd_rand random(11);
  const auto draw = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random()) % (most - least + 1);
  };
  Names operators;
  for (int kind = 0; kind < kOperatorKinds; ++kind) {
    for (const std::string& dtype : kNames<Precision>) {
      for (const std::string& mode : kNames<Mode>)
        operators.push_back(
            fmt::format("{}, dtype: {}, mode: {}", odd_operator(kind, 40, draw), dtype, mode));
    }
  }
  expect_winners(operators, Effort::quick);
}

TEST_F(Gpu, TunesShapesThatBrokeOtherTools) {
  expect_winners(
      {"op: conv, input: [16, 128, 64, 64], out_channels: 128, kernel_size: 3, stride: 2, padding: [[0, 1], "
       "[0, 1]]",
       "op: conv, input: [4, 8, 9, 9], out_channels: 8, kernel_size: 4, padding: same, dtype: bf16",
       "op: conv, input: [1280, 3, 64, 64], out_channels: 48, kernel_size: 4, stride: 2, padding: 1, dtype: "
       "fp16, layout: nhwc",
       "op: max_pool, input: [1, 2, 3, 6, 5], kernel_size: 3, stride: 3, padding: 1, ceil_mode: true",
       "op: batch_norm, input: [160, 35, 48, 24], dtype: fp16",
       "op: relu, input: [3, 1024, 1024, 1024], dtype: bf16, mode: infer"},
      Effort::quick);
}

TEST_F(Gpu, GetsEveryVariantOfOurKernelRight) {
  expect_winners(
      {"op: batch_norm, input: [32, 24, 20, 20], dtype: bf16", "op: softmax, input: [3, 50000], dim: 1",
       "op: max_pool, input: [8, 16, 30, 30], kernel_size: 3, stride: 2, dtype: fp16"},
      Effort::normal);
}

/// A right plan, followed by a write of zeros near its output.
struct Sabotaged : Plan {
  Sabotaged(std::shared_ptr<Plan> right, TensorId tensor, int64_t byte)
      : plan(std::move(right)), target(tensor), offset(byte) {}

  [[nodiscard]] int64_t workspace_bytes() const override { return 0; }
  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    if (plan) plan->launch(tensors, workspace, stream);
    char* const base = static_cast<char*>(target < tensors.size() ? tensors[target] : workspace);
    check(cudaMemsetAsync(base + offset, 0, 4, static_cast<cudaStream_t>(stream)));
  }

  std::shared_ptr<Plan> plan;
  TensorId target;
  int64_t offset;
};

TEST_F(Gpu, RejectsPlantedFaults) {
  const Problem problem = parse_key("add fp32[100000] fp32[100000] -> fp32[100000]");
  const auto library = backend().libraries(problem).back();
  const auto right = library->build(library->list(Reach::suggested).front().algorithm);
  const Expectation expectation = expect(problem, 1'000'000);
  for (const Cache cache : {Cache::warm, Cache::cold}) {
    const auto bench = backend().bench(problem, cache);
    const auto failure = [&](const Plan& plan) {
      return judge(expectation, bench->try_out(plan, expectation)).failure;
    };
    EXPECT_THAT(failure(Sabotaged(right, 2, 399'996)), HasSubstr("wrong result"));
    EXPECT_THAT(failure(Sabotaged(nullptr, 2, 0)), HasSubstr("99999 elements unwritten"));
    for (const auto& [tensor, byte] : {std::pair(2, 400'000), {2, -4}, {0, 1000}, {3, 0}, {3, -4}}) {
      EXPECT_THAT(failure(Sabotaged(right, tensor, byte)), HasSubstr("wrote outside"))
          << tensor << " " << byte;
    }
    EXPECT_EQ(failure(*right), "");
  }
}

TEST_F(Gpu, RecordsAProblemThatDoesNotFit) {
  const Outcome outcome = Sandbox(Sandbox::Worker::real).run("opcost op relu input=1000000,1000000");
  EXPECT_EQ(outcome.code, 4);
  EXPECT_THAT(outcome.err, HasSubstr("does not fit the GPU"));
}

void write_sources(const std::string& path, const Program& program, const Tensors& values) {
  std::map<std::string, HostTensor> tensors;
  for (const Source& source : program.sources) {
    const TensorType& type = program.tensors[source.tensor].type;
    HostTensor& tensor =
        tensors[source.name] = {TensorType::packed(type.dtype, type.shape), std::vector<char>(type.bytes())};
    for (int64_t i = 0; i < type.elements(); ++i)
      write_element(type.dtype, tensor.data.data(), i, values.at(source.name)[i]);
  }
  write_tensor_file(path, tensors);
}

std::vector<double> read_result(const TensorFile& file, const std::string& name, const Shape& shape) {
  const HostTensor tensor = file.read(name, TensorType::packed(DType::fp32, shape));
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.type.elements(); ++i)
    values.push_back(read_element(DType::fp32, tensor.data.data(), i));
  return values;
}

TEST_F(Gpu, RunsAWholeModelAsTheReferenceDoes) {
  const Sandbox sandbox(Sandbox::Worker::real);
  ASSERT_EQ(sandbox.run("opcost tune small.yaml --effort quick").code, 0);
  for (const Program& program : lower_each_layout(parse_model(kSmallModel, "small.yaml"))) {
    const Tensors sources = random_sources(program, 3);
    write_sources(sandbox.path("given"), program, sources);
    const Outcome outcome =
        sandbox.run("opcost run small.yaml --json --inputs given --weights given --results got --layout " +
                    name_of(program.layout));
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_EQ(outcome.json()["verified"], true);

    const Tensors expected = interpret(program, sources);
    const TensorFile got(sandbox.path("got"));
    for (const Result& result : program.results) {
      const Shape& shape = program.tensors[result.tensor].type.shape;
      EXPECT_LT(relative_error(read_result(got, result.name, shape), expected.at(result.name)), 1e-4)
          << result.name;
    }
  }
}

}  // namespace
}  // namespace opcost::test
