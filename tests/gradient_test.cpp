// The reference and the backward pass, against values worked out by hand and against finite differences.

#include <cmath>
#include <numeric>

#include "graph/operator.hpp"
#include "graph/optimizer.hpp"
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

/// Away from zero, where logarithms, roots and quotients have their poles.
Tensors sources_for(const Program& program, uint64_t seed) {
  const bool has_pole = std::ranges::any_of(program.problems, [](const KeyedProblem& keyed) {
    return std::ranges::contains(Names{"log", "sqrt", "div"}, keyed.problem.lead().info->name);
  });
  Tensors sources = random_sources(program, seed);
  for (auto& entry : sources) {
    for (double& value : entry.second) value += has_pole ? 2 : 0;
  }
  return sources;
}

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
  const Tensors sources = sources_for(program, 1);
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
  const std::set<std::string> without_gradient = {"constant", "equal",      "floor",
                                                  "less",     "less_equal", "not_equal"};
  std::set<std::string> seen;
  for (uint32_t seed = 0; seed < 8; ++seed) {
    for (const std::string& fields : odd_operators(4, seeded(seed))) {
      const SingleOperator op = single(fields);
      seen.insert(op.model.name);
      for (const Program& program : op.programs()) {
        EXPECT_NE(program.results.back().name.ends_with(".grad"), without_gradient.contains(op.model.name))
            << fields;
        EXPECT_LT(gradient_error(program), 1e-4) << fields;
      }
    }
  }
  EXPECT_THAT(seen, testing::UnorderedElementsAreArray(names_in(operators())));
}

TEST(Backward, FlowsFromEveryOutputAndThroughViews) {
  for (const char* nodes : {
           "{op: reshape, shape: [4, 2, -1]}, {op: lstm, name: n, hidden_size: 3, num_layers: 2, lengths: "
           "[2, 4]}]\noutputs: [n.c_n, n.h_n",
           "{op: reshape, shape: [4, 2, -1]}, {op: gru, name: n, hidden_size: 3, bidirectional: true, "
           "batch_first: true}]\noutputs: [n.h_n",
           "{op: fused_conv_stats, name: n, out_channels: 2, kernel_size: 3}]\noutputs: [n.sum, "
           "n.sum_of_squares",
           "{op: split, name: s, dim: 1, sizes: [8, 4, 4]}, {op: mul, name: n, inputs: [s.1, s.2]}, {op: "
           "conv, out_channels: 2, kernel_size: 1}",
           "{op: slice, dim: 3, step: 2}, {op: transpose, perm: [0, 2, 3, 1]}, {op: linear, out_features: "
           "2}, {op: batch_norm}",
           "{op: transpose, name: t, perm: [0, 1, 3, 2]}, {op: matmul, inputs: [t, x]}, {op: slice, dim: 1, "
           "end: 3}, {op: max_pool, kernel_size: 2}",
       }) {
    const Model model = parse_model(
        fmt::format("inputs: {{x: {{shape: [2, 16, 4, 4], requires_grad: true}}}}\nnodes: [{}]", nodes), "m");
    for (const Program& program : lower_each_way(model)) {
      EXPECT_EQ(std::ranges::count(program.results, "x.grad", &Result::name), 1);
      EXPECT_LT(gradient_error(program), 1e-4) << nodes;
    }
  }
}

TEST(Backward, CanAddIntoGradientsThatAreThere) {
  const std::string conv = "op: conv, input: [2, 3, 4, 4], out_channels: 2, kernel_size: 3";
  const Program adding = single(conv + ", accumulate: true").programs().back();
  const Tensors sources = random_sources(adding, 1);
  const Tensors sums = interpret(adding, sources);
  const Tensors plain = interpret(single(conv).programs().back(), sources);
  for (const std::string name : {"input_0", "conv.weight", "conv.bias"}) {
    std::vector<double> expected = plain.at(name + ".grad");
    std::ranges::transform(expected, sources.at(name + ".earlier_grad"), expected.begin(), std::plus{});
    EXPECT_THAT(sums.at(name + ".grad"), near(expected));
  }
  EXPECT_THAT(adding.problems[adding.steps.back().problem].key,
              testing::MatchesRegex("conv_dgrad .* ; add_into .*"));
}

TEST(Backward, MatchesFiniteDifferencesThroughBranches) {
  for (const Program& program : lower_each_way(parse_model(kSmallModel, "small.yaml")))
    EXPECT_LT(gradient_error(program), 1e-6);
}

TEST(Backward, SumsTheGradientsOfASharedWeight) {
  const Model model = parse_model(
      "inputs: {x: [2, 3]}\nnodes: [{op: linear, name: a, out_features: 3}, {op: linear, out_features: 3, "
      "weight: a}]",
      "m");
  const Program program = lower(model, {Layout::nchw});
  EXPECT_THAT(program.node_parameters, testing::ElementsAre(0, 12, 3));
  EXPECT_LT(gradient_error(program), 1e-6);
}

TEST(Strategies, GiveTheSameResults) {
  check_property([] {
    const std::string fields = *rc::gen::elementOf(odd_operators(4, seeded(draw(0, 1000)))) + ", dtype: bf16";
    RC_LOG(fields);
    // Dropout draws its mask by position in memory.
    RC_PRE(!fields.contains("dropout"));
    const std::vector<Program> programs = single(fields).programs();
    const Tensors sources = sources_for(programs[0], 1);
    const Tensors expected = interpret(programs[0], sources);
    for (const Program& program : programs) {
      for (const auto& entry : interpret(program, sources))
        RC_ASSERT(relative_error(entry.second, expected.at(entry.first)) < 1e-9);
    }
  });
}

TEST(Attention, IsTheSameFusedAndPlain) {
  for (const char* more : {"]", "], is_causal: true", ", mask], scale: 0.5"}) {
    const std::string yaml =
        "{dtype: bf16, layout: nchw, inputs: {x: [2, 4, 3, 8], y: [2, 2, 5, 8], mask: [2, 1, 1, 5]}, nodes: ["
        "{op: linear, name: q, out_features: 8}, {op: linear, name: k, inputs: y, out_features: 8, bias: "
        "false}, "
        "{op: linear, name: v, inputs: y, out_features: 16}, {op: attention, inputs: [q, k, v";
    const std::vector<Program> programs = lower_each_way(parse_model(yaml + more + "}]}", "m"));
    ASSERT_EQ(programs.size(), 2);
    const Tensors sources = random_sources(programs[0], 1);
    const Tensors plain = interpret(programs[1], sources);
    for (const auto& [name, values] : interpret(programs[0], sources))
      EXPECT_LT(relative_error(values, plain.at(name)), 1e-9) << name;
  }
}

TEST(FusedConvStats, CountsOnes) {
  const Tensors given = {{"input_0", std::vector(8 * 16 * 16, 1.0)},
                         {"fused_conv_stats.weight", std::vector(32 * 72, 1.0)},
                         {"fused_conv_stats.scale", std::vector(8, 1.0)},
                         {"fused_conv_stats.bias", std::vector(8, 0.0)}};
  SingleOperator op = single(
      "op: fused_conv_stats, input: [1, 8, 16, 16], out_channels: 32, kernel_size: 3, dtype: fp16, mode: "
      "infer");
  op.model.outputs = {{"y", {1, 0}}, {"sum", {1, 1}}, {"squares", {1, 2}}};
  const Tensors results = interpret(op.programs().front(), given);
  EXPECT_EQ(results.at("y"), std::vector(32 * 196, 72.0));
  EXPECT_EQ(results.at("sum"), std::vector(32, 72.0 * 196));
  EXPECT_EQ(results.at("squares"), std::vector(32, 72.0 * 72 * 196));
}

TEST(Optimizer, MovesEveryParameterAgainstItsGradient) {
  for (const char* dtype : {"fp32", "bf16"}) {
    for (const Optimizer optimizer : {Optimizer::sgd, Optimizer::adam}) {
      Program program =
          lower(parse_model(
                    fmt::format("{{dtype: {}, inputs: {{x: [3, 2, 5]}}, nodes: [{{op: gru, hidden_size: 3}}, "
                                "{{op: linear, out_features: 2}}]}}",
                                dtype),
                    "m.yaml"),
                {});
      add_updates(program, optimizer);
      for (const Source& source : program.sources) program.results.push_back({source.name, source.tensor});
      const Tensors before = random_sources(program, 1);
      const Tensors after = interpret(program, before);
      for (const Source& source : program.sources) {
        for (size_t i = 0; source.is_weight() && i < before.at(source.name).size(); ++i) {
          const double gradient = after.at(source.name + ".grad")[i];
          const double direction = optimizer == Optimizer::sgd
                                       ? gradient
                                       : 0.1 * gradient / (std::sqrt(0.001) * std::abs(gradient) + 1e-8);
          EXPECT_NEAR((before.at(source.name)[i] - after.at(source.name)[i]) / 1e-7, direction, 1e-6)
              << source.name;
        }
      }
    }
  }
}

}  // namespace
}  // namespace opcost::test
