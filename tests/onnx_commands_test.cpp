// ONNX files on the command line.

#include "tests/support/onnx_fixture.hpp"
#include "tuner/tensor_file.hpp"

namespace opcost::test {
namespace {

using testing::ElementsAre;

TEST_F(Onnx, ConvertWritesYamlAndWeights) {
  sandbox.write("m.onnx", onnx_bytes("in x [n,2]; weight w [2,3] 1 2 3 4 5 6; y = MatMul x w"));
  EXPECT_EQ(sandbox.run("opcost convert m.onnx --dim n=4").out, R"(name: m
mode: infer
dtype: fp32
inputs:
  x: [4, 2]
nodes:
- {op: linear, name: y, inputs: [x], out_features: 3, bias: false}
outputs: [y]
)");
  ASSERT_EQ(sandbox.run("opcost convert m.onnx --dim n=4 -o m.yaml --weights m.st").code, 0);
  EXPECT_EQ(sandbox.run("opcost check m.yaml --json").json()["flops"], 48);
  const HostTensor weight =
      TensorFile(sandbox.path("m.st")).read("y.weight", TensorType::packed(DType::fp32, {3, 2}));
  EXPECT_THAT(weight.as(weight.type.as(DType::uint8)).data, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(sandbox.run("opcost convert m.onnx --dim n=4 -o m.onnx").err, HasSubstr("would overwrite"));
  EXPECT_EQ(sandbox.run("opcost convert m.onnx --dim n=4,8").code, 2);
}

TEST_F(Onnx, NoOutputReplacesExternalData) {
  sandbox.write("m.onnx", onnx_bytes("in x [2]; weight w [2] at w.bin; y = Mul x w"));
  sandbox.write("w.bin", "12345678");
  for (const std::string words : {"convert -o", "convert --weights", "report -o", "run --results"})
    EXPECT_THAT(sandbox.run("opcost " + words + " w.bin m.onnx").err, HasSubstr("would overwrite")) << words;
  EXPECT_EQ(sandbox.read("w.bin"), "12345678");
}

TEST_F(Onnx, ConvertKeepsAwkwardNamesApart) {
  expect_round_trip(
      load("in null [4]; in a.1 [4]; a,b = Split null; c: = Concat b a axis=0; d = Add c: a.1; e = Identity "
           "d; out d e b null"));
  const Model handed_on = load("in x []; y = Relu x; out x y");
  EXPECT_EQ(output_shapes(parse_model(to_yaml(handed_on), "again.yaml")), output_shapes(handed_on));
}

TEST_F(Onnx, TunesAndRunsAndSaysWhatATrainingTotalCovers) {
  sandbox.write("m.onnx", onnx_bytes(kSmall));
  EXPECT_THAT(sandbox.run("opcost tune m.onnx --dim batch=2 --mode train").out,
              HasSubstr("covers the graph as exported"));
  const Outcome ran =
      sandbox.run("mkdir t && TMPDIR=t opcost run m.onnx --dim batch=2 --mode train --json && rmdir t");
  EXPECT_EQ(ran.code, 0);
  EXPECT_EQ(ran.json()["notes"].size(), 1);
}

TEST_F(Onnx, UncostedWorkHasShapesButNoTotal) {
  sandbox.write("m.onnx", onnx_bytes("in x [4] int8; y = Add x x"));
  EXPECT_EQ(sandbox.run("opcost check m.onnx --json").json()["uncosted"],
            Json::array({"Add on int8 (node 'y')"}));
  for (const char* command : {"estimate", "tune", "run", "convert"}) {
    const Outcome outcome = sandbox.run(fmt::format("opcost {} m.onnx", command));
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr("cannot cost Add on int8"));
  }
}

}  // namespace
}  // namespace opcost::test
