// Tuning and running give right results on a real GPU.

#include "tests/cuda/gpu.hpp"

#include "graph/alternatives/alternatives.hpp"
#include "graph/element.hpp"
#include "tests/cuda/kernel_cases.hpp"
#include "tests/support/interpreter.hpp"
#include "tests/support/models.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/cuda/backend.hpp"
#include "tuner/cuda/status.hpp"
#include "tuner/tensor_file.hpp"
#include "tuner/tune.hpp"

namespace opcost::test {
namespace {

Backend& backend() {
  // Never destroyed: CUDA may be gone by the time statics are.
  static Backend* const instance = start_cuda_backend().release();
  return *instance;
}

std::string failures_of(const Tuning& tuning) {
  std::string text = tuning.key + " " + tuning.failure;
  for (const Measurement& m : tuning.measurements)
    text += fmt::format("\n  {}: {} ({:.1e})", m.algorithm, m.failure, m.error);
  return text;
}

/// With a real worker. No kernel of ours may be wrong.
std::map<std::string, Tuning> tune_jobs(const std::vector<Job>& jobs) {
  const Sandbox sandbox(Sandbox::Worker::real);
  Crew crew;
  const WorkerProcess& worker = crew.emplace_back(WorkerCommand{sandbox.path("bin/opcost-worker")});
  Store store = Store::open_or_create(sandbox.path("costs.db"));
  Tuner(
      crew, store,
      {.on_fault =
           [](const Fault& fault) { fmt::print("{} on {}: {}\n", fault.algorithm, fault.key, fault.cause); }})
      .measure(jobs);
  std::map<std::string, Tuning> tunings;
  for (const Job& job : jobs)
    tunings[job.key] = store.find(worker.environment().id(), job.key, job.cache).value();
  for (const auto& [key, tuning] : tunings) {
    for (const Measurement& m : tuning.measurements) {
      if (!m.algorithm.starts_with("opcost")) continue;
      EXPECT_THAT(m.failure, testing::AnyOf("", HasSubstr("cannot all run at once")))
          << m.algorithm << " on " << key;
    }
  }
  return tunings;
}

/// The tuning of each problem of these operators.
std::map<std::string, Tuning> tune_all(const Names& operators, Effort effort) {
  std::vector<Job> jobs;
  for (const std::string& fields : operators) {
    for (const Program& program : single(fields).programs()) {
      for (const size_t problem : program.used_problems())
        jobs.push_back({program.problems[problem].key, Cache::warm, effort});
    }
  }
  return tune_jobs(jobs);
}

/// Each operator must get a total in each layout.
void expect_winners(const Names& operators, Effort effort) {
  const std::map<std::string, Tuning> tunings = tune_all(operators, effort);
  for (const std::string& fields : operators) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      SingleOperator op = single(fields);
      op.model.layout = op.model.layout.value_or(layout);
      const Schedule schedule = cheapest(op.programs(), [&](const KeyedProblem& problem) {
        return cost_of(problem.problem, tunings.at(problem.key), {});
      });
      for (const size_t gap : schedule.gaps())
        ADD_FAILURE() << fields << "\n" << failures_of(tunings.at(schedule.program.problems[gap].key));
    }
  }
}

TEST_F(Gpu, TunesOddShapesOfEveryOperatorInEveryTypeLayoutAndMode) {
  Names operators;
  uint32_t seed = 0;
  for (const std::string dtype : {"fp32", "tf32", "fp16", "bf16"}) {
    for (const std::string& fields : odd_operators(40, seeded(seed++))) {
      operators.push_back(fmt::format("{}, dtype: {}", fields, dtype));
      if (!fields.contains(" mode:")) operators.push_back(operators.back() + ", mode: infer");
    }
  }
  expect_winners(operators, Effort::quick);
}

TEST_F(Gpu, TunesRareForms) {
  expect_winners(
      {"op: conv, input: [4, 8, 9, 9], out_channels: 8, kernel_size: 4, padding: same, dtype: bf16",
       "op: conv, input: [8, 32, 14, 14], out_channels: 16, kernel_size: 3, accumulate: true, dtype: bf16",
       "op: conv, input: [8, 32, 14, 14], out_channels: 16, kernel_size: 1, accumulate: true",
       "op: linear, input: [8, 32], out_features: 16, accumulate: true, dtype: fp16",
       "op: gru, input: [9, 4, 32], hidden_size: 32, num_layers: 2, dropout: 0.2, dtype: bf16",
       "op: lstm, input: [9, 3, 16], hidden_size: 16, proj_size: 8, num_layers: 2, bidirectional: true, "
       "lengths: [4, 9, 1]",
       "op: lstm, input: [9, 3, 16], hidden_size: 16, num_layers: 2, input_mode: skip",
       "op: rnn, input: [20, 16, 512], hidden_size: 512, nonlinearity: relu, dtype: fp16",
       "op: embedding, input: [20000], num_embeddings: 700, embedding_dim: 300, dtype: fp16",
       "op: silu, input: [1000003], dtype: bf16",
       "op: relu, input: [3, 1024, 1024, 1024], dtype: bf16, mode: infer"},
      Effort::quick);
}

TEST_F(Gpu, HasFusedEnginesThatAreRight) {
  const auto tunings = tune_all({"op: attention, inputs: [[2, 4, 96, 64], [2, 2, 96, 64], [2, 2, 96, 64]], "
                                 "is_causal: true, dropout: 0.1, dtype: bf16, layout: nchw",
                                 "op: attention, inputs: [[2, 4, 64, 64], [2, 4, 64, 64], [2, 4, 64, 64]], "
                                 "dropout: 0.1, dtype: bf16, layout: nchw",
                                 "op: attention, inputs: [[2, 4, 64, 64], [2, 4, 128, 64], [2, 4, 128, 64], "
                                 "[2, 1, 1, 128]], dtype: fp16, layout: nchw, mode: infer",
                                 "op: attention, inputs: [[2, 4, 150, 64], [2, 2, 150, 64], [2, 2, 150, "
                                 "64]], is_causal: true, layout: nchw, mode: infer",
                                 "op: attention, inputs: [[3, 2, 9, 128], [3, 2, 77, 128], [3, 2, 77, 40], "
                                 "[3, 1, 9, 77]], dtype: tf32, layout: nchw, mode: infer",
                                 "op: fused_conv_stats, input: [8, 64, 14, 14], out_channels: 64, "
                                 "kernel_size: 3, padding: 1, dtype: fp16, layout: nhwc, mode: infer"},
                                Effort::quick);
  int fused = 0;
  for (const auto& [key, tuning] : tunings) {
    if (!key.starts_with("attention") && !key.contains("; statistics")) continue;
    EXPECT_NE(best_of(tuning), nullptr) << failures_of(tuning);
    ++fused;
  }
  EXPECT_EQ(fused, 8);
}

TEST_F(Gpu, TunesResNetsLayersInEveryPass) {
  const Sandbox sandbox(Sandbox::Worker::real);
  for (const std::string dtype : {"fp32", "fp16"}) {
    const std::string model =
        fmt::format("{} --dim batch=4 --dtype {}",
                    std::filesystem::absolute("models/resnet_layers.yaml").string(), dtype);
    EXPECT_EQ(sandbox.run("opcost tune --effort quick " + model).code, 0);
    for (const std::string& layout : kNames<Layout>) {
      const Outcome outcome =
          sandbox.run(fmt::format("opcost estimate {} --layout {} --json", model, layout));
      EXPECT_EQ(outcome.code, 0) << outcome.err;
      EXPECT_EQ(outcome.json()["steps"].size(), 33);
    }
  }
}

TEST_F(Gpu, GetsEveryVariantOfOurKernelRight) {
  expect_winners(operators_with_neighbours(), Effort::normal);
  expect_winners(operators_with_variants(), Effort::quick);
}

TEST_F(Gpu, GetsOurFusedKernelsRight) {
  std::vector<Job> jobs;
  for (const KeyedProblem& problem : fused_problems()) jobs.push_back({problem.key});
  EXPECT_GT(jobs.size(), 50);
  for (const auto& [key, tuning] : tune_jobs(jobs))
    EXPECT_NE(best_of(tuning), nullptr) << failures_of(tuning);
}

TEST_F(Gpu, HasLibrariesThatAreRightForFusedAndJoinedProducts) {
  std::vector<Job> jobs;
  for (const char* yaml : {"inputs: {x: [8, 64, 14, 14]}\nnodes: [{op: conv, out_channels: 64, kernel_size: "
                           "3, bias: false}, {op: batch_norm}]",
                           "inputs: {x: [256, 128]}\nnodes: [{op: linear, out_features: 512}, {op: gelu}, "
                           "{op: linear, out_features: 128}]",
                           "mode: infer\ninputs: {x: [2, 32, 9, 9]}\nnodes: [{op: conv, name: a, "
                           "out_channels: 32, kernel_size: 1}, "
                           "{op: concat, inputs: [x, a], dim: 1}]"}) {
    Program program = lower(parse_model(fmt::format("dtype: bf16\n{}", yaml), "m.yaml"), {Layout::nhwc});
    const size_t plain = program.problems.size();
    add_alternatives(program);
    for (const KeyedProblem& problem : std::span(program.problems).subspan(plain))
      jobs.push_back({problem.key});
  }
  EXPECT_GE(jobs.size(), 7);
  for (const auto& [key, tuning] : tune_jobs(jobs)) {
    EXPECT_NE(best_of(tuning), nullptr) << failures_of(tuning);
    EXPECT_GT(tuning.load.l2_bytes, 0) << key;
  }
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
  const auto library = backend().libraries(problem).front();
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

/// Tunes a model, runs it in each layout that it allows, and holds every result to the reference's.
void expect_reference_results(const std::string& yaml, double tolerance, const Tensors& given = {}) {
  const Sandbox sandbox(Sandbox::Worker::real);
  sandbox.write("m.yaml", yaml);
  const Outcome tuned = sandbox.run("opcost tune m.yaml --effort quick");
  ASSERT_EQ(tuned.code, 0) << tuned.err;
  for (const Program& program : lower_each_way(parse_model(yaml, "m.yaml"))) {
    if (!program.strategy.fused) continue;
    Tensors sources = given;
    sources.merge(random_sources(program, 3));
    write_sources(sandbox.path("given"), program, sources);
    const Outcome outcome =
        sandbox.run("opcost run m.yaml --inputs given --weights given --results got --layout " +
                    name_of(program.strategy.layout));
    ASSERT_EQ(outcome.code, 0) << outcome.err;

    const Tensors expected = interpret(program, sources);
    const TensorFile got(sandbox.path("got"));
    for (const Result& result : program.results) {
      const Shape& shape = program.tensors[result.tensor].type.shape;
      EXPECT_LE(relative_error(read_result(got, result.name, shape), expected.at(result.name)), tolerance)
          << result.name;
    }
  }
}

TEST_F(Gpu, RunsAWholeImageModelAsTheReferenceDoes) { expect_reference_results(kSmallModel, 1e-4); }

TEST_F(Gpu, RunsAWholeSequenceModelAsTheReferenceDoes) {
  expect_reference_results(R"(
layout: nchw
inputs: {tokens: {shape: [3, 6], dtype: int64}, targets: {shape: [3, 6], dtype: int64}}
nodes:
  - {op: embedding, name: words, num_embeddings: 600, embedding_dim: 12}
  - {op: lstm, name: lstm, hidden_size: 10, proj_size: 6, num_layers: 2, bidirectional: true, batch_first: true, lengths: [6, 2, 5]}
  - {op: gru, name: gru, hidden_size: 12, batch_first: true}
  - {op: split, name: parts, dim: 2, sizes: [5, 7]}
  - {op: concat, inputs: [parts.1, parts.0], dim: 2}
  - {op: linear, name: logits, out_features: 600, weight: words}
  - {op: cross_entropy, name: loss, inputs: [logits, targets], dim: 2}
outputs: [loss, lstm.c_n, parts.0]
)",
                           1e-4);
}

TEST_F(Gpu, CountsOnesInTheFusedConvolution) {
  expect_reference_results(
      "{dtype: fp16, layout: nhwc, mode: infer, inputs: {x: [1, 8, 16, 16]}, outputs: [f, f.sum, "
      "f.sum_of_squares],"
      " nodes: [{op: fused_conv_stats, name: f, out_channels: 32, kernel_size: 3}]}",
      0,
      {{"x", std::vector(8 * 16 * 16, 1.0)},
       {"f.weight", std::vector(32 * 72, 1.0)},
       {"f.scale", std::vector(8, 1.0)},
       {"f.bias", std::vector(8, 0.0)}});
}

TEST_F(Gpu, TunesTheShapesThatBrokeOtherTools) {
  const Sandbox sandbox(Sandbox::Worker::real);
  const Outcome outcome = sandbox.run("opcost tune --effort quick --mode train --ops " +
                                      std::filesystem::absolute("tests/data/hard_operators.jsonl").string());
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
}

}  // namespace
}  // namespace opcost::test
