// The reference and the backward pass, against values worked out by hand and against finite differences.

#include <cmath>
#include <numeric>

#include "tests/support/interpreter.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

Tensors evaluate(const std::string& fields, const Tensors& given) {
  const Program program = single(fields).programs().back();
  Tensors sources = given;
  sources.merge(random_sources(program, 0));
  return interpret(program, sources);
}

auto near(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-9), values); }

/// The outputs' dot product with their given gradients, whose derivatives the backward pass computes.
double loss(const Program& program, const Tensors& sources) {
  double sum = 0;
  for (const auto& [name, values] : interpret(program, sources)) {
    const auto weights = sources.find(name + ".grad");
    if (weights != sources.end())
      sum += std::inner_product(values.begin(), values.end(), weights->second.begin(), 0.0);
  }
  return sum;
}

/// The worst mismatch of any source's gradient with the loss's slope in a random direction.
double gradient_error(const Program& program) {
  constexpr double kStep = 1e-7;
  const Tensors sources = random_sources(program, 1);
  const Tensors directions = random_sources(program, 500);
  const Tensors results = interpret(program, sources);
  double worst = 0;
  for (const Source& source : program.sources) {
    const auto gradient = results.find(source.name + ".grad");
    if (gradient == results.end()) continue;
    const std::vector<double>& direction = directions.at(source.name);
    const auto loss_at = [&](double step) {
      Tensors moved = sources;
      for (size_t i = 0; i < direction.size(); ++i) moved[source.name][i] += step * direction[i];
      return loss(program, moved);
    };
    const double slope = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
    const double error = std::abs(
        slope - std::inner_product(direction.begin(), direction.end(), gradient->second.begin(), 0.0));
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

TEST(Reference, ConvolvesWithStridePaddingDilationAndBias) {
  const Tensors results = evaluate(
      "op: conv, input: [1, 1, 5], out_channels: 1, kernel_size: 2, stride: 2, dilation: 2, padding: [[1, "
      "2]]",
      {{"input_0", {1, 2, 3, 4, 5}}, {"conv.weight", {10, 1}}, {"conv.bias", {0.5}}});
  EXPECT_THAT(results.at("conv"), near({2.5, 24.5, 40.5}));
}

TEST(Reference, KeepsGroupsApart) {
  const Tensors results =
      evaluate("op: conv, input: [1, 4, 1, 2], out_channels: 2, kernel_size: 1, groups: 2, bias: false",
               {{"input_0", {1, 2, 3, 4, 5, 6, 7, 8}}, {"conv.weight", {1, 10, 100, 1000}}});
  EXPECT_THAT(results.at("conv"), near({31, 42, 7500, 8600}));
}

TEST(Reference, MultipliesByTheTransposedWeight) {
  const Tensors results =
      evaluate("op: linear, input: [1, 2], out_features: 2",
               {{"input_0", {1, 2}}, {"linear.weight", {1, 10, 100, 1000}}, {"linear.bias", {1, 2}}});
  EXPECT_THAT(results.at("linear"), near({22, 2102}));
}

TEST(Reference, PoolsAtTheEdgesAsPyTorchDoes) {
  const Tensors input = {{"input_0", {-3, -6, -9, -12}}};
  const std::string window = "input: [1, 1, 4], kernel_size: 3, stride: 2, padding: 1, ceil_mode: true";
  EXPECT_THAT(evaluate("op: max_pool, " + window, input).at("max_pool"), near({-3, -6, -12}));
  EXPECT_THAT(evaluate("op: avg_pool, " + window, input).at("avg_pool"), near({-3, -9, -6}));
  EXPECT_THAT(evaluate("op: avg_pool, count_include_pad: false, " + window, input).at("avg_pool"),
              near({-4.5, -9, -12}));
}

TEST(Reference, NormalizesWithTheBiasedVarianceAndTracksTheUnbiasedOne) {
  const Tensors given = {{"input_0", {1, 5}},
                         {"batch_norm.weight", {3}},
                         {"batch_norm.bias", {1}},
                         {"batch_norm.running_mean", {1}},
                         {"batch_norm.running_var", {16}}};
  const Tensors trained = evaluate("op: batch_norm, input: [2, 1], eps: 0, momentum: 0.25", given);
  EXPECT_THAT(trained.at("batch_norm"), near({-2, 4}));
  EXPECT_THAT(trained.at("batch_norm.running_mean"), near({1.5}));
  EXPECT_THAT(trained.at("batch_norm.running_var"), near({14}));
  EXPECT_THAT(evaluate("op: batch_norm, input: [2, 1], eps: 0, mode: infer", given).at("batch_norm"),
              near({1, 4}));
}

TEST(Reference, SoftmaxSurvivesLargeInputs) {
  const Tensors results =
      evaluate("op: softmax, input: [2, 1], dim: 0", {{"input_0", {1000, 1000 + std::log(3.0)}}});
  EXPECT_THAT(results.at("softmax"), near({0.25, 0.75}));
}

TEST(Reference, DropoutKeepsTheMean) {
  const std::vector<double> kept =
      evaluate("op: dropout, input: [10000], p: 0.2", {{"input_0", std::vector(10000, 1.0)}}).at("dropout");
  EXPECT_NEAR(static_cast<double>(std::ranges::count(kept, 0)), 2000, 150);
  EXPECT_NEAR(std::reduce(kept.begin(), kept.end()), 10000, 200);
}

TEST(Backward, MatchesFiniteDifferencesForEveryOperator) {
  check_property([] {
    const std::string fields = odd_operator(draw(0, kOperatorKinds - 1), 4, draw);
    RC_LOG(fields);
    for (const Program& program : single(fields).programs()) {
      RC_ASSERT(std::ranges::count(program.results, "input_0.grad", &Result::name) == 1);
      RC_ASSERT(gradient_error(program) < 1e-5);
    }
  });
}

TEST(Backward, MatchesFiniteDifferencesThroughBranches) {
  for (const Program& program : lower_each_layout(parse_model(kSmallModel, "small.yaml")))
    EXPECT_LT(gradient_error(program), 1e-6);
}

TEST(Backward, SumsTheGradientsOfASharedWeight) {
  const Model model = parse_model(
      "inputs: {x: [2, 3]}\nnodes: [{op: linear, name: a, out_features: 3}, {op: linear, out_features: 3, "
      "weight: a}]",
      "m");
  const Program program = lower(model, Layout::nchw);
  EXPECT_THAT(program.node_parameters, testing::ElementsAre(0, 12, 3));
  EXPECT_LT(gradient_error(program), 1e-6);
}

TEST(Layouts, GiveTheSameResults) {
  check_property([] {
    const std::string fields = odd_operator(draw(0, kOperatorKinds - 1), 4, draw);
    // Dropout draws its mask by position in memory.
    RC_PRE(fields.find("dropout") == std::string::npos);
    const std::vector<Program> programs = single(fields).programs();
    const Tensors sources = random_sources(programs[0], 1);
    const Tensors channels_last = interpret(programs[1], sources);
    for (const auto& entry : interpret(programs[0], sources))
      RC_ASSERT(relative_error(channels_last.at(entry.first), entry.second) < 1e-9);
  });
}

}  // namespace
}  // namespace opcost::test
