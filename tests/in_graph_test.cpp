#include "costdb/in_graph.hpp"

#include "graph/recipe.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

/// What a ReLU or a sum adds in a graph, beside its cold cache.
constexpr double kHandoverUs = 0.65;

/// Each step takes `time_us` by itself, and 4 us more when it is cold.
std::vector<double> step_times(const std::string& yaml, int64_t l2_bytes, double time_us = 10,
                               double slowdown = 1) {
  const Schedule schedule = cheapest(
      programs_of({parse_model("mode: infer\ndtype: fp16\n" + yaml, "m.yaml"), false}),
      [&](const KeyedProblem& problem) {
        if (problem.key == full_load().key)
          return Cost{.basis = Basis::measured, .best = {.time_us = 200}, .load = {0, 0, 200 * slowdown}};
        return Cost{.basis = Basis::measured, .best = {.time_us = time_us}, .load = {4, l2_bytes}};
      });
  std::vector<double> times;
  for (const Step& step : schedule.program.steps) times.push_back(schedule.time_us(step));
  EXPECT_DOUBLE_EQ(schedule.totals().value_or(Totals{}).total_us(), schedule.unoptimized_us.value_or(0));
  return times;
}

TEST(InGraph, WeightsAreColdOnlyIfTheModelOutgrowsTheCache) {
  const std::string yaml = R"(
inputs: {x: [1, 1024]}
nodes: [{op: linear, out_features: 1024}, {op: relu}, {op: linear, out_features: 1024}]
)";
  EXPECT_THAT(step_times(yaml, 1 << 20),
              ElementsAre(DoubleNear(14, 0.01), DoubleNear(10 + kHandoverUs, 0.01), DoubleNear(14, 0.01)));
  EXPECT_THAT(step_times(yaml, int64_t{1} << 40),
              ElementsAre(DoubleNear(10, 0.01), DoubleNear(10 + kHandoverUs, 0.01), DoubleNear(10, 0.01)));
  EXPECT_THAT(step_times(yaml, 0), Each(10));
}

TEST(InGraph, AModelThatHalfFillsTheCacheLosesLessThanHalfOfIt) {
  // 32 MiB of weights.
  const std::string yaml = "inputs: {x: [1, 1024]}\nnodes: [{op: linear, out_features: 1024, repeat: 16}]\n";
  EXPECT_THAT(step_times(yaml, 64 << 20), Each(DoubleNear(10 + 4 * 0.25, 0.1)));
}

TEST(InGraph, AShortcutHasLeftTheCacheWhenItIsAdded) {
  const auto add_us = [](const std::string& first) {
    return step_times(fmt::format(R"(
inputs: {{x: [1024, 1024]}}
nodes: [{{op: relu, name: a}}, {{op: tanh}}, {{op: exp}}, {{op: relu, name: b}}, {{op: tanh, name: c}},
        {{op: add, inputs: [{}, c]}}]
)",
                                  first),
                      8 << 20)
        .back();
  };
  EXPECT_GT(add_us("a"), add_us("b") + 0.1);
  EXPECT_LT(add_us("a"), 14 + kHandoverUs);
}

TEST(InGraph, WhatNoStepReadsDisplacesNothing) {
  const auto linear_us = [](int words) {
    return step_times(fmt::format(R"(
inputs: {{x: {{shape: [1], dtype: int64}}}}
nodes: [{{op: embedding, num_embeddings: {}, embedding_dim: 256}}, {{op: linear, out_features: 256}}]
)",
                                  words),
                      1 << 20)
        .back();
  };
  EXPECT_DOUBLE_EQ(linear_us(1'000'000), linear_us(10));
  EXPECT_LT(linear_us(10), 11);
}

TEST(InGraph, OnlyAHeavyLoadMeetsThePowerLimit) {
  // One row more than the product of full_load(), so that it has a key of its own.
  const std::string yaml =
      "inputs: {x: [4225, 4096]}\nnodes: [{op: linear, out_features: 4096, bias: false}]\n";
  const auto factor = [&](double time_us) { return step_times(yaml, 0, time_us, 1.2)[0] / time_us; };
  EXPECT_NEAR(factor(200), 1.2, 1e-3);
  EXPECT_NEAR(factor(100), 1.2, 1e-3);
  EXPECT_GT(factor(230), 1.01);
  EXPECT_LT(factor(230), 1.19);
  EXPECT_NEAR(factor(1000), 1, 1e-4);
}

TEST(InGraph, ALongStepFeelsALighterLoadButNoMoreThanTheFullOne) {
  const auto factor = [](int products, double time_us) {
    const std::string yaml = fmt::format(
        "inputs: {{x: [4225, 4096]}}\nnodes: [{{op: linear, out_features: 4096, bias: false, repeat: {}}}]\n",
        products);
    return step_times(yaml, 0, time_us, 1.2)[0] / time_us;
  };
  EXPECT_GT(factor(300, 260), factor(2, 260) + 0.03);
  EXPECT_NEAR(factor(300, 200), 1.2, 1e-3);
}

TEST(InGraph, CountsForModelsButNotForSingleOperators) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  const Json tuned = sandbox.run("SCRIPT='small cache' opcost tune small.yaml --json").json();
  double sum_us = 0;
  for (const Json& step : tuned["steps"]) sum_us += step["time_us"].get<double>();
  EXPECT_NEAR(sum_us, tuned["total_us"], 1e-6);
  EXPECT_GT(tuned["total_us"],
            sandbox.run("opcost run small.yaml --json").json()["run_us"].get<double>() + 10);

  const Json alone = sandbox.run("SCRIPT='small cache' opcost op relu input=25 mode=infer --json").json();
  EXPECT_EQ(alone["time_us"], 200);
  EXPECT_EQ(alone["high_us"], 200);
  EXPECT_NEAR(tuned["high_us"].get<double>() / sum_us, 1 + kGraphError, 1e-9);
}

}  // namespace
}  // namespace opcost::test
