// Sizes, types, functions and weights of a whole file, and what is refused.

#include <numeric>

#include "tests/support/onnx_fixture.hpp"
#include "tests/support/property.hpp"

namespace opcost::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::Not;

TEST_F(Onnx, ShapeArithmeticCostsNothing) {
  const Model model = load(kSmall, {.dims = {{"batch", 7}}});
  EXPECT_EQ(work_of(model), "conv silu linear");
  EXPECT_THAT(output_shapes(model), ElementsAre(Shape{7, 5}));
  EXPECT_EQ(model.mode, Mode::infer);
}

TEST_F(Onnx, TakesTheFilesTypeUnlessToldAnother) {
  const std::string text = "in x [4] fp16; wide = Cast x to=1; y = Relu wide";
  EXPECT_EQ(load(text).precision(), Precision::fp16);
  EXPECT_THAT(load(text).notes, ElementsAre(HasSubstr("Casts between floating types are left out")));
  EXPECT_THAT(step_keys(lower(load(text, {.precision = Precision::bf16}), {})),
              ElementsAre("relu bf16[4] -> bf16[4]"));
}

TEST_F(Onnx, NamesEveryOpenSizeWithItsOption) {
  const std::string text = "in a [n,4]; in b [n,m]; in c [-1,4]; s = Add a b; y = Add s c";
  EXPECT_THAT(refusal(text), HasSubstr("add --dim m=N --dim n=N --input c=N,4"));
  EXPECT_THAT(output_shapes(load(text, {.inputs = {{"b", {3, 4}}, {"c", {1, 4}}}})),
              ElementsAre(Shape{3, 4}));
  EXPECT_THAT(refusal(text, {.dims = {{"n", 2}}, .inputs = {{"b", {3, 4}}}}),
              HasSubstr("make 'n' both 2 and 3"));
  EXPECT_THAT(refusal(text, {.dims = {{"batch", 2}}}),
              HasSubstr("unknown size 'batch'; expected one of: m, n"));
  EXPECT_THAT(refusal(text, {.inputs = {{"a", {3}}}}), HasSubstr("'a' has 2 axes, not 1"));
}

TEST_F(Onnx, AnEmptyCacheJoinsNothing) {
  EXPECT_EQ(work_of(load("in x [2,1]; in past [2,n]; all = Concat past x axis=1; y = Relu all",
                         {.dims = {{"n", 0}}})),
            "relu");
}

TEST_F(Onnx, ListsAllThatItCannotCostAtOnce) {
  EXPECT_THAT(refusal("in x [1,1,8]; p = AveragePool x kernel_shape=[2] dilations=[2]; a = NonZero p; b = "
                      "NonZero a; c = acme.Magic b; d = Reshape x c"),
              AllOf(HasSubstr("NonZero (nodes 'a', 'b')"), HasSubstr("acme.Magic (node 'c')"),
                    HasSubstr("AveragePool with dilations (node 'p')"), Not(HasSubstr("Reshape"))));
  EXPECT_THAT(refusal("in x [4]; in s [2] int64; y = Reshape x s"),
              HasSubstr("Reshape whose 'shape' depends on"));
  EXPECT_THAT(refusal("in x [4]; y = Relu x slope=2"),
              HasSubstr("Relu with the attribute 'slope' (node 'y')"));
  EXPECT_THAT(refusal("in x [1,1,4]; weight s [3] 1 1 1.2; y = Resize x _ s"),
              HasSubstr("leaves a size as it is"));
  EXPECT_THAT(refusal("in x [4] int8; y = Add x x"), HasSubstr("Add on int8"));
  EXPECT_THAT(refusal("in x [4]; y = Cast x to=2"), HasSubstr("Cast to uint8"));
  EXPECT_THAT(refusal("in x [4]; y,mask = Dropout x; out y mask"),
              HasSubstr("Dropout with its mask as an output"));
  EXPECT_EQ(refusal("in x [4]; unused = NonZero x; y,mask = Dropout x"), "accepted");
}

TEST_F(Onnx, RejectsBrokenGraphsWithTheNodeAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"y = Relu z", "node 'y': nothing gives the tensor 'z'"},
      {"y = Conv x", "Conv lacks its input 1"},
      {"weight w [4,2,1]; y = Conv x w", "its weight is [4,2,1], but its input needs [4,3,1]"},
      {"y = Reshape x [1,-1,5]", "the input [2,3,4] does not fill the shape [1,-1,5]"},
      {"y = Gather x #2", "index 2 is outside an axis of 2"},
      {"y = Softmax x axis=3", "there is no axis 3 among 3"},
      {"weight s [2] at sizes.bin; y = Reshape x s",
       "are in 'sizes.bin', which must be put in the model's folder"},
      {"weight w [4] at ../w.bin; y = Add x w", "only from inside the model's folder"},
      {"weight w [4] at /w.bin; y = Add x w", "only from inside the model's folder"},
      {"r = Range #0 #1000000000 #1; s = ReduceMax r; y = Reshape x s", "over the limit"},
      {"function f; in a []; b = local.f a; end; y = local.f x", "nest past the limit"},
      {"opset 6; y = Relu x", "opset 6 is older than 7"},
  };
  for (const auto& [nodes, cause] : cases) EXPECT_THAT(refusal("in x [2,3,4];" + nodes), HasSubstr(cause));
}

TEST_F(Onnx, SaysWhatAWrongFileIs) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "the file is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"},
      {"PK\x03\x04 archive/data.pkl", "torch.onnx.export"},
      {"\x80\x02\x8a", "torch.onnx.export"},
      {std::string("\x02\0\0\0\0\0\0\0{}", 10), "safetensors"},
      {"nodes: []", "not a whole ONNX model"},
  };
  for (const auto& entry : cases)
    EXPECT_THAT(rejection([&] { (void)load_bytes(entry.first); }), HasSubstr(entry.second));
  sandbox.write("model.pt", cases[2].first);
  EXPECT_THAT(rejection([&] { load_model(sandbox.path("model.pt")); }), HasSubstr("torch.onnx.export"));
  const std::string whole = onnx_bytes(kSmall);
  for (size_t size = 1; size < whole.size(); size += 7)
    EXPECT_THAT(rejection([&] { (void)load_bytes(whole.substr(0, size)); }), HasSubstr("cut short")) << size;
}

TEST_F(Onnx, ADamagedFileIsRejectedOrLoadsToAModelThatLowers) {
  const std::string whole =
      onnx_bytes(kScores + kCausal + "r = MatMul q t; s = Where seen r -1e9;" + kAttend);
  check_property([&] {
    std::string bytes = whole;
    for (int64_t count = draw(1, 2); count > 0; --count)
      bytes[draw(0, std::ssize(bytes) - 1)] = static_cast<char>(draw(0, 12));
    std::optional<Model> model;
    rejection([&] { model = load_bytes(bytes); });
    if (model) RC_ASSERT(lower(*model, {}).results.size() == model->outputs.size());
  });
}

TEST_F(Onnx, FollowsFunctionsAndConstantBranches) {
  const std::string text = R"(in x [n]
      function f; in a []; b = LeakyRelu a alpha=@slope; end
      graph one; t = local.f x slope=0.5; end
      graph many; e = Exp x; end
      size = Size x; single = Equal size #1; y = If single then_branch=one else_branch=many)";
  EXPECT_THAT(evaluate(load(text, {.dims = {{"n", 1}}}), {{"x", {-4}}}).at("y"), ElementsAre(-2));
  EXPECT_EQ(work_of(load(text, {.dims = {{"n", 2}}})), "exp");
}

TEST_F(Onnx, ReadsExternalDataOnlyFromInsideTheModelsFolder) {
  const std::string text = "in x [2]; weight w [2] at w.bin; y = Mul x w";
  const std::string one_and_two("\0\0\x80\x3f\0\0\0\x40", 8);
  EXPECT_TRUE(load(text).weights.empty());
  const Sandbox elsewhere;
  elsewhere.write("w.bin", one_and_two);
  fs::create_symlink(elsewhere.path("w.bin"), sandbox.path("w.bin"));
  EXPECT_TRUE(load(text).weights.empty());
  fs::remove(sandbox.path("w.bin"));
  sandbox.write("w.bin", one_and_two);
  EXPECT_THAT(load(text).weights.at("w.weight")(), ElementsAre(1, 2));
  sandbox.write("w.bin", "short");
  EXPECT_THAT(rejection([&] { load(text).weights.at("w.weight")(); }), HasSubstr("'w.bin' is cut short"));
}

TEST_F(Onnx, TrainsTiedWeightsAndThoseThatAreInputsButNoConstants) {
  const auto parameters = [&](const std::string& text) {
    const Model model = load(text, {.mode = Mode::train});
    expect_round_trip(model);
    const Shape counts = lower(model, {}).node_parameters;
    return std::reduce(counts.begin(), counts.end());
  };
  EXPECT_EQ(parameters("in i [3] int64; weight w [10,4]; e = Gather w i; t = Transpose w; y = MatMul e t"),
            40);
  EXPECT_EQ(parameters("in x [3,4]; in w [4,5]; in b [5]; p = MatMul x w; y = Add p b"), 25);
  EXPECT_EQ(parameters("in x [3,4]; weight w [1,4]; e = Expand w [3,4]; y = Concat x e axis=0"), 4);
  EXPECT_EQ(parameters("in x [3,4]; r = Range 0 4 1; y = Mul x r"), 0);
}

TEST_F(Onnx, RandomIndicesStayInsideTheirTableAndRandomMasksHideNothing) {
  const Program program =
      lower(load("in x [4,9]; in ids [4] int64; in mask [4,1] int64; weight w [6,9]; best = ArgMax x axis=1 "
                 "keepdims=0; i = Min ids best; e = Gather w i; m = Cast mask to=1; y = Mul e m"),
            {});
  const Tensors sources = random_sources(program, 1);
  EXPECT_THAT(sources.at("x"), testing::Each(testing::Le(1)));
  EXPECT_THAT(sources.at("ids"), AllOf(testing::Each(testing::Lt(6)), testing::Contains(testing::Gt(1))));
  EXPECT_THAT(sources.at("mask"), testing::Each(1));
}

}  // namespace
}  // namespace opcost::test
