// What ONNX's operators compute, on the model's inputs and on constants.

#include <cmath>
#include <numeric>

#include "tests/support/onnx_fixture.hpp"
#include "tests/support/property.hpp"

namespace opcost::test {
namespace {

using testing::ElementsAre;
using Values = std::vector<double>;

TEST_F(Onnx, ComputesWhatItsOperatorsAreDefinedAs) {
  const std::vector<std::pair<std::string, Values>> cases = {
      {"y = Gather x [-1,0,0] axis=1", {3, 1, 1, 6, 4, 4}},
      {"y = Slice x [9] [-9] [1] [-2]", {3, 1, 6, 4}},
      {"i = Reshape [2,0] [2,1]; y = GatherElements x i axis=1", {3, 4}},
      {"i = Reshape [1,-1,0,1] [2,2]; y = GatherND x i", {6, 2}},
      {"i = Reshape [1,1,1,2] [2,2]; u = Expand 9 [2]; y = ScatterND x i u", {1, 2, 3, 4, 9, 9}},
      {"y = CumSum x #1 reverse=1 exclusive=1", {5, 3, 0, 11, 6, 0}},
      {"m = Min x 5; y = ArgMax m axis=1", {2, 1}},
      {"y = Trilu x #1", {0, 2, 3, 0, 0, 6}},
      {"y = Tile x [1,2]", {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}},
      {"y = Pad x [0,1,-1,0] 7", {7, 1, 2, 3}},
      {"y = Einsum x x equation=...j,kj->k...", {14, 32, 32, 77}},
      {"y = Gemm x x 1 transB=1 alpha=2.0 beta=3.0", {31, 67, 67, 157}},
      {"i = Cast x to=7; h = Div i #2; g = Greater h #1; y = Where g x -1", {-1, -1, -1, 4, 5, 6}},
      {"h = Mul x -0.5; y = Ceil h", {0, -1, -1, -2, -2, -3}},
      {"y = LpNormalization x axis=0 p=1", {0.2, 2.0 / 7, 1.0 / 3, 0.8, 5.0 / 7, 2.0 / 3}},
      {"c = Slice x [0] [2] [1]; r = Reshape c [1,1,4,1]; t = Tile r [1,1,1,2]; y = SpaceToDepth t "
       "blocksize=2",
       {1, 4, 1, 4, 2, 5, 2, 5}},
      {"y = Clip x 2 4.5", {2, 2, 3, 4, 4.5, 4.5}},
      {"r = Reshape x [1,1,6]; y = MaxPool r kernel_shape=[2] strides=[1] auto_pad=SAME_LOWER",
       {1, 2, 3, 4, 5, 6}},
      {"r = Reshape x [1,2,3]; y = Resize r _ _ [1,2,2]", {1, 3, 4, 6}},
      {"r = Reshape x [1,2,3]; y = Resize r _ _ [1,2,5] mode=cubic "
       "coordinate_transformation_mode=align_corners",
       {1, 1.40625, 2, 2.59375, 3, 4, 4.40625, 5, 5.59375, 6}},
      {"opset 11; r = Reshape x [1,2,3]; z = Mul r 0; y = Softmax z", Values(6, 1.0 / 6)},
  };
  for (const auto& [nodes, expected] : cases) {
    EXPECT_LT(
        relative_error(evaluate(load("in x [2,3];" + nodes), {{"x", {1, 2, 3, 4, 5, 6}}}).at("y"), expected),
        1e-7)
        << nodes;
    const Model folded = load("in unused [1]; weight x [2,3] 1 2 3 4 5 6;" + nodes);
    EXPECT_LT(relative_error(evaluate(folded).at("y"), expected), 1e-7) << nodes;
  }
}

TEST_F(Onnx, FoldsStandardizedWeights) {
  const Model model = load(
      "in x [1,2]; weight w [2,1] 1 5; weight g [1] 3; weight b [1] 1; s = BatchNormalization w g b b g "
      "training_mode=1 epsilon=0.0; y = MatMul x s");
  EXPECT_EQ(work_of(model), "linear");
  EXPECT_THAT(model.weights.at("y.weight")(), ElementsAre(-2, 4));
}

TEST_F(Onnx, ReordersTheGatesOfAnLstm) {
  // ONNX's order is input, output, forget, cell.
  const Model model = load(
      "in x [1,1,1]; weight w [1,4,1] 1 2 3 4; weight r [1,4,1] 0 0 0 0; y,h,c = LSTM x w r _ _ _ x; out h "
      "c");
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const double cell = sigmoid(3) + sigmoid(1) * std::tanh(4);
  const Tensors results = evaluate(model, {{"x", {1}}});
  EXPECT_NEAR(results.at("c")[0], cell, 1e-9);
  EXPECT_NEAR(results.at("h")[0], sigmoid(2) * std::tanh(cell), 1e-9);
}

/// A node that moves the elements of `x`, which has this shape.
std::string random_move(const std::string& x, const Shape& shape) {
  const int64_t axis = draw(0, std::ssize(shape) - 1);
  Shape order(shape.size());
  std::ranges::iota(order, 0);
  std::swap(order[axis], order[draw(0, std::ssize(shape) - 1)]);
  Shape factors = {element_count(shape)};
  for (int64_t cuts = draw(0, 4); cuts > 0; --cuts) {
    factors.push_back(std::gcd(factors[0], draw(1, 6)));
    factors[0] /= factors.back();
  }
  const int64_t step = draw(1, 2) * (draw(0, 1) == 0 ? 1 : -1);
  const std::string turned = fmt::format("Transpose {} perm={}", x, to_string(order));
  const std::string reshaped = fmt::format("Reshape {} {}", x, to_string(factors));
  return *rc::gen::elementOf(
      Names{turned, turned, reshaped, reshaped,
            fmt::format("Slice {} [{}] [{}] [{}] [{}]", x, draw(0, shape[axis] - 1), 1000 * step, axis, step),
            fmt::format("Concat {0} {0} axis={1}", x, axis),
            fmt::format("Gather {} [{},0,-1] axis={}", x, draw(0, shape[axis] - 1), axis),
            fmt::format("ReduceMax {} [{}]", x, axis)});
}

TEST_F(Onnx, FoldingAndShortenedViewsAgreeWithEachOther) {
  check_property([&] {
    const Shape start = {draw(1, 4), draw(1, 6), draw(1, 4)};
    Shape core = start;
    core[draw(0, 2)] = 1;
    std::string nodes = fmt::format("x0 = Expand x {}", to_string(start));
    const std::string input = fmt::format("in x {};", to_string(core));
    const int64_t count = draw(1, 7);
    for (int64_t i = 0; i < count; ++i)
      nodes += fmt::format("; x{} = {}", i + 1,
                           random_move(fmt::format("x{}", i), output_shapes(load(input + nodes))[0]));
    nodes += fmt::format("; y = Identity x{}", count);
    RC_LOG(input + nodes);
    Values values(element_count(core));
    std::ranges::iota(values, 1);
    const Model folded =
        load(fmt::format("in unused [1]; weight x {} {};", to_string(core), fmt::join(values, " ")) + nodes);
    const Model computed = load(input + nodes);
    RC_ASSERT(output_shapes(folded) == output_shapes(computed));
    RC_ASSERT(evaluate(folded).at("y") == evaluate(computed, {{"x", values}}).at("y"));
  });
}

}  // namespace
}  // namespace opcost::test
