#include <numeric>

#include "graph/memory_plan.hpp"
#include "graph/window.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Names keys(const Program& program) {
  Names result;
  for (const Step& step : program.steps) result.push_back(program.problems[step.problem].key);
  return result;
}

Names keys(const std::string& fields) { return keys(single(fields).programs().front()); }

Names primitives(const std::string& yaml) {
  Names result = keys(lower(parse_model(yaml, "m"), {Layout::nchw}));
  for (std::string& key : result) key = split(key, ' ').front();
  return result;
}

Shape output(const std::string& fields) {
  const SingleOperator op = single(fields);
  return op.programs().front().shape_of(op.model.outputs[0].edge);
}

TEST(Zoo, HasItsNamesakesParametersAndFlops) {
  // PyTorch's counts for a batch of 2.
  const std::vector<std::tuple<std::string, int64_t, double>> counts = {
      {"resnet18", 11'689'512, 7'256'293'376},       {"resnet50", 25'557'032, 16'356'737'024},
      {"vgg16", 138'357'544, 61'881'057'280},        {"mobilenet_v2", 3'504'872, 1'203'097'088},
      {"convnext_tiny", 28'589'128, 17'822'125'056}, {"vit_b_16", 86'567'656, 70'255'312'896},
      {"r3d_18", 33'371'472, 162'786'213'888},       {"bert_base", 109'482'240, 44'696'862'720},
      {"bert_large", 335'141'888, 157'844'242'432},  {"gpt2", 124'439'808, 44'694'503'424},
      {"llama", 200'827'904, 369'904'058'368}};
  for (const auto& [name, parameters, flops] : counts) {
    for (const Program& program :
         lower_each_way(load_model(fmt::format("models/{}.yaml", name), {.dims = {{"batch", 2}}}))) {
      const std::vector<double> each = program.node_flops();
      EXPECT_EQ(std::reduce(program.node_parameters.begin(), program.node_parameters.end()), parameters)
          << name;
      EXPECT_EQ(std::reduce(each.begin(), each.end()), flops) << name;
    }
  }
}

TEST(Zoo, LowersAtAnyBatchInBothModes) {
  for (const auto& file : std::filesystem::directory_iterator("models")) {
    if (file.path().extension() != ".yaml") continue;
    for (const Mode mode : {Mode::train, Mode::infer}) {
      for (const Program& program : lower_each_way(
               load_model(file, {.dims = {{"batch", mode == Mode::train ? 3 : 1}}, .mode = mode}))) {
        EXPECT_EQ(program.steps.back().pass == Pass::forward, mode == Mode::infer) << file;
      }
    }
  }
}

TEST(Shapes, FollowPyTorch) {
  EXPECT_THAT(output("op: conv, input: [16, 128, 256, 256], out_channels: 8, kernel_size: 3, stride: 2, "
                     "padding: [[0, 1], [0, 1]]"),
              ElementsAre(16, 8, 128, 128));
  EXPECT_THAT(output("op: conv, input: [1, 1, 9, 8], out_channels: 2, kernel_size: 4, padding: same"),
              ElementsAre(1, 2, 9, 8));
  EXPECT_THAT(
      output("op: conv, input: [1, 1, 9, 8], out_channels: 2, kernel_size: 3, dilation: 2, padding: valid"),
      ElementsAre(1, 2, 5, 4));
  EXPECT_THAT(
      output("op: max_pool, input: [1, 2, 3, 6, 5], kernel_size: 3, stride: 3, padding: 1, ceil_mode: true"),
      ElementsAre(1, 2, 2, 3, 2));
  EXPECT_THAT(output("op: avg_pool, input: [1, 2, 9, 8], kernel_size: 2"), ElementsAre(1, 2, 4, 4));
  EXPECT_THAT(output("op: linear, input: [5, 7, 3], out_features: 2"), ElementsAre(5, 7, 2));
  EXPECT_THAT(output("op: flatten, input: [2, 3, 4, 5], end_dim: 2"), ElementsAre(2, 12, 5));
  EXPECT_THAT(
      output("op: conv_transpose, input: [4, 512, 128, 128], out_channels: 256, kernel_size: 3, stride: 2"),
      ElementsAre(4, 256, 257, 257));
  EXPECT_THAT(output("op: lstm, input: [4, 150, 320], hidden_size: 1024, proj_size: 320"),
              ElementsAre(4, 150, 320));
  EXPECT_THAT(output("op: add, inputs: [[3, 1], [2, 1, 4]]"), ElementsAre(2, 3, 4));
}

TEST(Views, AreReshapesOfTheSameElements) {
  check_property([] {
    const TensorType whole = TensorType::packed(DType::fp32, {draw(1, 4), 2 * draw(1, 3), draw(1, 4)},
                                                draw(0, 1) == 0 ? Layout::nchw : Layout::nhwc);
    const TensorType part = TensorType::strided(
        DType::fp32, {whole.shape[0], whole.shape[1] / draw(1, 2), whole.shape[2]}, whole.strides);
    Shape shape = {part.elements()};
    for (int64_t factor = draw(1, 4); factor > 0; --factor) {
      if (shape.back() % factor != 0) continue;
      shape.push_back(shape.back() / factor);
      shape[shape.size() - 2] = factor;
    }
    const std::optional<TensorType> view = part.reshaped(shape);
    RC_ASSERT(view || !part.is_packed(Layout::nchw));
    Shape before(part.rank());
    for (Shape after(shape.size()); view && advance(after, shape) && advance(before, part.shape);)
      RC_ASSERT(view->offset(after) == part.offset(before));
  });
}

TEST(Views, SplitHeadsForAttentionWithoutACopy) {
  const Program program = lower(load_model("models/gpt2.yaml", {.mode = Mode::infer}), {});
  EXPECT_THAT(
      keys(program),
      testing::Each(testing::Not(testing::AnyOf(testing::StartsWith("copy"), testing::StartsWith("slice")))));
}

TEST(Convolutions, OfOnePointAreMatrixProductsInChannelsLast) {
  const auto products = [](const std::string& more) {
    Names found =
        keys("op: conv, input: [2, 3, 4, 5], out_channels: 6, kernel_size: 1, bias: false, " + more);
    for (std::string& key : found) key = to_key(as_matrix_product(parse_key(key)));
    return found;
  };
  EXPECT_THAT(products("layout: nhwc"), ElementsAre("matmul fp32[40,3] fp32[3,6]{1,3} -> fp32[40,6]",
                                                    "matmul fp32[6,40]{1,6} fp32[40,3] -> fp32[6,3]",
                                                    "matmul fp32[40,6] fp32[6,3] -> fp32[40,3]"));
  for (const char* other : {"layout: nchw", "layout: nhwc, stride: 2"})
    EXPECT_THAT(products(other), testing::Each(testing::StartsWith("conv")));
}

TEST(Keys, AreReadable) {
  EXPECT_THAT(keys("op: conv, input: [8, 3, 32, 32], out_channels: 16, kernel_size: 3, stride: 2, bias: "
                   "false, dtype: bf16, layout: nhwc, mode: infer"),
              ElementsAre("conv bf16[8,3,32,32]nhwc bf16[16,3,3,3]nhwc stride=2,2 -> bf16[8,16,15,15]nhwc"));
  EXPECT_THAT(
      keys("op: linear, input: [4, 6], out_features: 2, dtype: tf32, mode: infer"),
      ElementsAre("matmul fp32[4,6] fp32[6,2]{1,6} tf32=1 -> ~fp32[4,2] ; add %2 fp32[1,2] -> fp32[4,2]"));
}

TEST(Keys, AreEqualForEqualWork) {
  EXPECT_EQ(keys("op: relu, input: [2, 3, 4, 5], layout: nhwc, dtype: tf32"), keys("op: relu, input: [120]"));
  EXPECT_EQ(keys("op: add, inputs: [[4], [3, 4]], pass: forward"),
            keys("op: add, inputs: [[3, 4], [1, 4]], pass: forward"));
  const std::string conv = "op: conv, input: [2, 3, 8, 8], out_channels: 4, ";
  EXPECT_EQ(keys(conv + "kernel_size: 3, padding: same"),
            keys(conv + "kernel_size: [3, 3], padding: [[1, 1], 1]"));
  EXPECT_EQ(keys(conv + "kernel_size: 1, dilation: 2"), keys(conv + "kernel_size: 1"));
}

TEST(Keys, DifferForDifferentWork) {
  std::set<std::string> seen;
  for (const char* change : {"", ", dtype: tf32", ", dtype: fp16", ", dtype: bf16", ", layout: nhwc",
                             ", groups: 2", ", stride: 2", ", padding: 1", ", padding: [[0, 2], [0, 2]]",
                             ", padding: [[2, 0], [2, 0]]", ", padding: 1, dilation: 2"}) {
    for (const std::string& key : keys(fmt::format(
             "op: conv, input: [2, 4, 8, 8], out_channels: 4, kernel_size: 3, bias: false{}", change))) {
      EXPECT_TRUE(seen.insert(key).second) << key;
    }
  }
}

TEST(Keys, ReadBackAsTheSameProblem) {
  check_property([] {
    for (const Program& program :
         single(*rc::gen::elementOf(odd_operators(40, seeded(draw(0, 1000))))).programs()) {
      for (const KeyedProblem& keyed : program.problems) {
        const Problem parsed = parse_key(keyed.key);
        RC_ASSERT(to_key(parsed) == keyed.key);
        RC_ASSERT(parsed.tensors == keyed.problem.tensors && parsed.roles == keyed.problem.roles);
      }
    }
  });
}

TEST(Backward, SkipsTheModelsInputAndWhatIsFrozen) {
  const std::string head =
      "inputs: {x: [2, 3, 4, 4]}\nnodes:\n- {op: relu}\n- {op: conv, out_channels: 2, kernel_size: 1, bias: "
      "false";
  const std::string tail = "}\n- {op: conv, out_channels: 2, kernel_size: 3}";
  EXPECT_THAT(primitives(head + tail),
              ElementsAre("relu", "conv", "conv", "add", "sum", "conv_wgrad", "conv_dgrad", "conv_wgrad"));
  EXPECT_THAT(primitives(head + ", trainable: false" + tail),
              ElementsAre("relu", "conv", "conv", "add", "sum", "conv_wgrad"));
  EXPECT_THAT(primitives(head + tail + "\nmode: infer"), ElementsAre("relu", "conv", "conv", "add"));
}

TEST(Views, CostNothingUnlessMemoryMustMove) {
  EXPECT_THAT(keys("op: flatten, input: [2, 3, 4, 4], layout: nchw"), IsEmpty());
  EXPECT_THAT(keys("op: flatten, input: [2, 3, 1, 1], layout: nhwc"), IsEmpty());
  EXPECT_THAT(keys("op: dropout, input: [2, 3], mode: infer"), IsEmpty());
  EXPECT_THAT(keys("op: flatten, input: [2, 3, 4, 4], layout: nhwc"),
              ElementsAre(HasSubstr("copy"), HasSubstr("copy")));
}

TEST(SingleOperator, HasOnlyTheStepsOfItsPass) {
  const std::string conv = "op: conv, input: [2, 3, 8, 8], out_channels: 4, kernel_size: 3, pass: ";
  EXPECT_THAT(keys(conv + "backward_data"), ElementsAre(HasSubstr("conv_dgrad")));
  EXPECT_THAT(keys(conv + "backward_weights"), ElementsAre(HasSubstr("sum"), HasSubstr("conv_wgrad")));
  EXPECT_THAT(keys(conv + "backward"), testing::SizeIs(3));
  EXPECT_THAT(rejection([&] { single(conv + "backward, mode: infer"); }), HasSubstr("no backward pass"));
  EXPECT_EQ(single(conv + "backward").programs().front().saved_bytes, 2 * 3 * 8 * 8 * 4);
}

TEST(SingleOperator, AddsAProductsGradientsInPlace) {
  EXPECT_THAT(
      keys("op: linear, input: [2, 4, 8], out_features: 6, bias: false, accumulate: true, pass: backward"),
      ElementsAre(HasSubstr("; add_into"), HasSubstr("; add_into")));
}

TEST(Indices, StayWithinTheSmallestTableThatTheyReach) {
  const Model model = parse_model(R"(
inputs: {ids: {shape: [8, 2], dtype: int64}}
nodes:
  - {op: split, name: s, dim: 1, sizes: [1, 1]}
  - {op: embedding, num_embeddings: 3, embedding_dim: 4, inputs: s.1}
  - {op: embedding, num_embeddings: 900, embedding_dim: 4, inputs: s.0}
)",
                                  "m");
  EXPECT_EQ(lower(model, {}).sources[0].range.high, 3);
}

TEST(Memory, IsReusedAlongAChain) {
  const Model model = parse_model("mode: infer\ninputs: {x: [1024]}\nnodes: [{op: relu, repeat: 100}]", "m");
  EXPECT_EQ(plan_memory(lower(model, {Layout::nchw})).bytes, 3 * 4096);
}

TEST(NodeOrder, ChangesNoWork) {
  Names lines = {"{op: conv, name: a, inputs: x, out_channels: 2, kernel_size: 1}",
                 "{op: relu, name: b, inputs: a}", "{op: batch_norm, name: c, inputs: a}",
                 "{op: add, name: d, inputs: [b, c, a]}", "{op: relu6, name: e, inputs: c}"};
  const auto sorted_keys = [&] {
    Names all = keys(lower(
        parse_model(fmt::format("inputs: {{x: [2, 3, 4, 4]}}\nnodes: [{}]", fmt::join(lines, ", ")), "m"),
        {Layout::nhwc}));
    std::ranges::sort(all);
    return all;
  };
  const Names expected = sorted_keys();
  std::ranges::sort(lines);
  do {
    EXPECT_EQ(sorted_keys(), expected);
  } while (std::ranges::next_permutation(lines).found);
}

}  // namespace
}  // namespace opcost::test
