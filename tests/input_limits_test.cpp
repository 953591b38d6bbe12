// Input that is past the limits, or that stands for more than they allow, is refused before it is built.

#include "tests/support/onnx_fixture.hpp"

namespace opcost::test {
namespace {

std::string repeated(std::string_view text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

/// What `format` gives for 1 to `last`, with the number before it as the second argument.
std::string each_level(const char* pattern, int last) {
  std::string all;
  for (int level = 1; level <= last; ++level) all += fmt::format(fmt::runtime(pattern), level, level - 1);
  return all;
}

struct InputLimits : testing::Test {
  /// Building any of these inputs would take more memory than the command has.
  void expect_refusal(const std::string& command, const std::string& input, const std::string& cause) const {
    sandbox.write("input", input);
    const Outcome outcome = sandbox.run("ulimit -v 1000000 && opcost " + command);
    EXPECT_EQ(outcome.code, 2) << cause;
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr(cause));
  }
  void expect_refusal(const std::string& model, const std::string& cause) const {
    expect_refusal("check input", model, cause);
  }

  Sandbox sandbox;
};

const std::string kInput = "inputs: {x: [1, 2]}\n";
const std::string kTooManyNodes = "over the limit of 1000000 nodes";
const std::string kTooManyValues = "000000 keys and values";
const std::string kTooMuchText = "over the limit of 256000000 bytes";

TEST_F(InputLimits, BoundNesting) {
  for (const char* level : {"[", "{a: ", "- "})
    expect_refusal(repeated(level, 10'000'000), "over the limit of 64 levels");
  expect_refusal("a0: &a0 [1]\n" + each_level("a{0}: &a{0} [*a{1}]\n", 100), "over the limit of 64 levels");
  expect_refusal(kInput + "nodes: [{op: linear, out_features: " + repeated("(", 1'000'000) + "}]",
                 "nested too deeply");
  expect_refusal(kInput + "blocks: {a: {nodes: [{block: a}]}}\nnodes: [{block: a}]", "contains itself");
  expect_refusal(
      kInput + "nodes: [{block: b99}]\nblocks:\n" + each_level("  b{}: {{nodes: [{{block: b{}}}]}}\n", 99),
      "blocks nest past the limit");
  expect_refusal("import input", "{\"a\": " + repeated("[", 1'000'000), "over the limit of 64 levels");
}

TEST_F(InputLimits, BoundWhatAliasesStandFor) {
  expect_refusal("a0: &a0 [1, 1]\n" + each_level("a{0}: &a{0} [*a{1}, *a{1}]\n", 40), kTooManyValues);
  expect_refusal("a: &a " + repeated("x", 1'000'000) + "\nb: [" + repeated("*a,", 10'000) + "]",
                 kTooMuchText);
  expect_refusal("? " + repeated("k", 1'000'000) + "\n: [" + repeated("1,", 10'000) + "]", "unknown key");
}

TEST_F(InputLimits, BoundWhatBlocksAndRepeatsStandFor) {
  const auto block_used = [](const std::string& nodes, int times) {
    return fmt::format(
        "{}blocks: {{a: {{params: [p], nodes: [{}]}}}}\nnodes: [{{block: a, repeat: {}, p: [{}]}}]", kInput,
        nodes, times, repeated("1,", 10'000));
  };
  expect_refusal(kInput + "nodes: [{op: relu, repeat: 1000000000}]", "at most 1000000");
  expect_refusal(block_used("{op: relu, repeat: 100000}", 100), kTooManyNodes);
  expect_refusal(block_used("{op: split, dim: 0, sizes: p, repeat: 100000}", 1), kTooManyValues);
  expect_refusal(block_used(repeated("{op: relu, repeat: 0},", 10'000), 1000), kTooManyValues);
  expect_refusal(block_used("{op: relu, repeat: 100000, name: " + repeated("n", 100'000) + "}", 1),
                 kTooMuchText);
  expect_refusal(kInput + "nodes: [{block: b40}]\nblocks:\n  b0: {nodes: [{op: relu}]}\n" +
                     each_level("  b{0}: {{nodes: [{{block: b{1}}}, {{block: b{1}}}]}}\n", 40),
                 "over the limit");
  expect_refusal(kInput + "blocks: {a: {params: [" + each_level("p{0}_{1},", 2000) + "]}}",
                 "over the limit of 1024 names");
}

TEST_F(InputLimits, BoundSizes) {
  const std::string relu = "\nnodes: [{op: relu}]";
  expect_refusal("inputs: {x: [" + repeated("1,", 9) + "]}" + relu, "9 axes, over the limit of 8");
  expect_refusal("inputs: {x: [1000000000, 1000000000, 1000000000]}" + relu, "over the limit of 2^40");
  expect_refusal("inputs: {x: [1000000000 * 1000000000 * 1000000000]}" + relu, "over the limit of 2^40");
  expect_refusal(
      "inputs: {x: [1, 1, 4]}\nnodes: [{op: conv, out_channels: 1, kernel_size: 9, dilation: 1073741824, "
      "padding: same}]",
      "padding over the limit of 2^30");
  expect_refusal("inputs: {x: [1048576, 1048576]}\nnodes: [{op: relu, repeat: 20000}]",
                 "over the limit of 2^56 bytes");
}

TEST_F(InputLimits, BoundSweeps) {
  const std::string model = "dims: {a: 1, b: 1}\n" + kInput + "nodes: [{op: relu, repeat: 1000}]";
  expect_refusal("check input --dim a=$(seq -s, 200) --dim b=$(seq -s, 200)", model,
                 "over 10000 combinations");
  expect_refusal("check input --dim a=$(seq -s, 100) --dim b=$(seq -s, 100)", model, kTooManyNodes);
  expect_refusal("check input --dim a=1,024", model, "thousands separator");
}

TEST_F(InputLimits, BoundFilesAndLines) {
  const std::string line = repeated("1", 2 << 20);
  expect_refusal("import input", "{\"a\": " + line + "}", "input:1: the line is over the limit of 1 MiB");
  expect_refusal("import input", "a,b\n" + line, "input:2: the line is over the limit of 1 MiB");
  expect_refusal("import input", "{}" + repeated("\n", 40'000'000), "'op' is missing");
  ASSERT_EQ(sandbox.run("truncate -s 2G huge").code, 0);
  expect_refusal("import huge", "", "over the limit of 1024 MiB");
  expect_refusal("check /dev/zero", "", "over the limit of 64 MiB");
}

TEST_F(InputLimits, LeaveQueryToAnswerTheLinesAfterALongOne) {
  sandbox.write("input", "\n" + repeated(" ", 10'000) + R"({"op": "relu", "input": [4]})");
  const std::vector<Json> answers =
      sandbox.run("(head -c 1100M /dev/zero; cat input) | (ulimit -v 1000000 && opcost query --gpu h100)")
          .lines();
  ASSERT_EQ(answers.size(), 2);
  EXPECT_EQ(answers[0]["error"], "the line is over the limit of 1 MiB");
  EXPECT_EQ(answers[1]["output"], Json::array({4}));
}

TEST_F(InputLimits, BoundThePartsOfAnOnnxFile) {
  // A second `graph` field, with one node that has millions of inputs without a name.
  const std::string graph("\x3a\x85\x80\x80\x08\x0a\x80\x80\x80\x08");
  expect_refusal(onnx_bytes("in x [4]; y = Relu x") + graph + repeated({"\x0a\0", 2}, 1 << 23),
                 "over the limit of 4000000 nodes, tensors");
}

TEST_F(InputLimits, BoundWhatOnnxFunctionsStandFor) {
  expect_refusal(
      onnx_bytes("function f0; in a []; b = LpNormalization a; end;" +
                 each_level("function f{0}; in a []; b = local.f{1} a; c = local.f{1} b; end;", 40) +
                 "in x [4]; y = local.f40 x"),
      "input: the input is " + kTooManyNodes);
}

TEST_F(InputLimits, LeaveAClearErrorWhereMemoryRunsOutFirst) {
  sandbox.write("input", kInput + "nodes: [{op: relu, repeat: 900000}]");
  EXPECT_THAT(sandbox.run("ulimit -v 200000 && opcost check input").err, HasSubstr("out of memory"));
}

TEST_F(InputLimits, AdmitAHundredThousandNodes) {
  const Model model = parse_model(
      kInput + "nodes:\n" +
          repeated("- {op: conv, out_channels: 8, kernel_size: [3, 3], stride: 1, padding: 1}\n", 100'000),
      "m");
  EXPECT_EQ(model.nodes.size(), 100'001);
}

}  // namespace
}  // namespace opcost::test
