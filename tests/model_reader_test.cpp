#include <boost/algorithm/string/replace.hpp>

#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::ElementsAre;

/// Each node's name and shape.
Names outline(const std::string& yaml, const Overrides& overrides = {}) {
  const Model model = parse_model(yaml, "m.yaml", overrides);
  const Program program = lower(model, {Layout::nchw});
  Names nodes;
  for (size_t node = 0; node < model.nodes.size(); ++node)
    nodes.push_back(model.nodes[node].name + to_string(program.shape_of({node})));
  return nodes;
}

std::string error_in(const std::string& yaml) {
  return rejection([&] { outline(yaml); });
}

/// The first of `nodes` is on line 4.
std::string error_in_nodes(const std::string& nodes) {
  return error_in("dims: {width: 8}\ninputs: {x: [2, 3, 8, 8]}\nnodes:\n" + nodes);
}

TEST(ModelFile, ExpandsBlocksWithParametersAndRepeats) {
  EXPECT_THAT(outline(R"(
dims: {base: 2, wide: 3 * (base + 1)}
inputs: {x: [base, 4]}
blocks:
  layer:
    params: [width]
    nodes: [{op: linear, name: fc, out_features: width / 3}, {op: relu}]
nodes:
  - {block: layer, name: body, width: 2 * wide, repeat: base}
  - {block: layer, width: 3, repeat: 0}
  - {op: relu}
)"),
              ElementsAre("x[2,4]", "body.0.fc[2,6]", "body.0.relu_0[2,6]", "body.1.fc[2,6]",
                          "body.1.relu_0[2,6]", "relu_0[2,6]"));
}

TEST(ModelFile, ConnectsBlocksWithSeveralInputsAndOutputs) {
  const std::string yaml = R"(
inputs: {a: [1, 2], b: [1, 3]}
blocks:
  swap:
    inputs: [left, right]
    outputs: [first, left]
    nodes: [{op: relu, name: first, inputs: right}]
nodes:
  - {op: relu, name: by_number, inputs: pair.1}
  - {block: swap, name: pair, inputs: [a, b]}
  - {op: relu6, name: by_name, inputs: pair.first}
)";
  EXPECT_THAT(outline(yaml),
              ElementsAre("a[1,2]", "b[1,3]", "pair.first[1,3]", "by_name[1,3]", "by_number[1,2]"));
  EXPECT_THAT(names_in(parse_model(yaml, "m").outputs), ElementsAre("by_number", "by_name"));
  EXPECT_THAT(names_in(parse_model(yaml + "outputs: [pair]", "m").outputs), ElementsAre("pair"));
}

TEST(ModelFile, ChainsRepeatsAsIfTheyWereWrittenOut) {
  const Model model = parse_model(
      "inputs: {x: [5, 2, 3]}\nnodes: [{op: lstm, name: l, hidden_size: 3, repeat: 2}]\noutputs: [l.0, "
      "l.h_n]",
      "m");
  EXPECT_EQ(model.nodes[2].inputs.size(), 1);
  EXPECT_EQ(model.outputs[0].edge.node, 1);
  EXPECT_EQ(model.outputs[1].edge.node, 2);
}

TEST(ModelFile, YieldsToTheCommandLine) {
  EXPECT_EQ(parse_model(kSmallModel, "m", {.inputs = {{"image", {2, 1, 30, 30}}}}).dims.at("batch"), 2);
  EXPECT_THAT(rejection([] {
                outline(kSmallModel, {.dims = {{"batch", 7}}, .inputs = {{"image", {2, 1, 30, 30}}}});
              }),
              HasSubstr("both 7 and 2"));
  EXPECT_EQ(outline(kSmallModel, {.dims = {{"batch", 7}}}).back(), "odds[7,5]");
  EXPECT_EQ(outline(kSmallModel, {.inputs = {{"image", {2, 1, 30, 30}}}}).front(), "image[2,1,30,30]");
  EXPECT_THAT(rejection([] { outline(kSmallModel, {.dims = {{"bacth", 1}}}); }),
              HasSubstr("did you mean 'batch'"));
  EXPECT_THAT(rejection([] { outline(kSmallModel, {.inputs = {{"imag", {1}}}}); }),
              HasSubstr("did you mean 'image'"));
}

TEST(ModelFile, ReadsTheSameAsPeopleSaveAndTypeIt) {
  const std::string clean = kSmallModel;
  const auto changed = [&](const char* from, const char* to) {
    return boost::replace_all_copy(clean, from, to);
  };
  for (const std::string& yaml :
       {"\xEF\xBB\xBF" + clean, "---\n" + clean + "---\n", changed("\n", "\r\n"),
        "# A comment\r" + changed("\n", "\r"), changed("batch_norm", "BatchNorm"), changed("op:", "Op:"),
        changed("false", "No"), changed("out_channels: 8", "out_channels: '8'"),
        changed("stride: 2", "stride: 2.0"),
        changed("kernel_size: 3, stride: 2", "<<: {kernel_size: 3, stride: 1}, stride: 2")}) {
    EXPECT_EQ(outline(yaml), outline(clean)) << yaml;
  }
  EXPECT_EQ(
      outline(
          "inputs: {x: [1, 2]}\nnodes: [&fc {op: linear, out_features: 3}, {<<: *fc, out_features: 4}, *fc]")
          .at(2),
      "linear_1[1,4]");
}

TEST(ModelErrors, GiveFileLineNodeAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"- {op: convv, name: a}", "m.yaml:4: node 'a': unknown operator 'convv'; did you mean 'conv'?"},
      {"- op: conv\n  out_channels: 2\n  kernel: 3",
       "m.yaml:6: node 'conv_0': unknown key 'kernel'; did you mean 'kernel_size'?"},
      {"- op: linear\n  out_features: 2\n  out_features: 3",
       "m.yaml:6: node 'linear_0': repeated key 'out_features'"},
      {"- {op: linear, out_features: 2, OUT_FEATURES: 3}",
       "m.yaml:4: node 'linear_0': repeated key 'out_features'"},
      {"- {op: linear}", "m.yaml:4: node 'linear_0': 'out_features' is missing"},
      {"- {op: linear, out_features: widht}",
       "node 'linear_0': 'out_features': unknown size 'widht'; did you mean 'width'?"},
      {"- {op: linear, out_features: width / 3}", "m.yaml:4: node 'linear_0': 'width / 3' is not exact"},
      {"- {op: linear, out_features: 2.5}", "'out_features' must be a whole number, but is '2.5'"},
      {"- {op: linear, out_features: 12.000}",
       "without a thousands separator or leading zeros, but is '12.000'"},
      {"- {op: reshape, shape: [4,096]}", "without a thousands separator or leading zeros, but is '096'"},
      {"- {op: relu}\n# gr\xF6\xDF\n", "m.yaml:5: this is not UTF-8 text"},
      {"- *node", "m.yaml:4: the alias *node needs an anchor"},
      {"- {op: linear, out_features: 0}", "'out_features' must be at least 1"},
      {"- {op: conv, out_channels: 2, kernel_size: 3, stride: }",
       "'stride' must be given a value, but is empty"},
      {"- {op: conv, in_channels: 3, out_channels: 2, kernel_size: 3}",
       "'in_channels' is inferred from the input"},
      {"- {op: pad, padding: [1, 1, 2, 2]}", "a [before, after] pair for each of the last axes"},
      {"- {op: sum, dim: []}", "'dim' must name some axes, each once"},
      {"- {op: split, dim: 1, sizes: [1, 2]}\n- {op: concat, dim: 1}", "concat takes at least 2 inputs"},
      {"- {op: linear, name: a, out_features: 8}\n- {op: linear, out_features: 8, weight: a, trainable: "
       "false}",
       "is trainable"},
      {"- {op: resize, size: 4, mode: lanczos}", "unknown value 'lanczos'"},
      {"\t- {op: relu}", "indent with spaces"},
      {"- {op: relu, name: a}\n- {op: relu, inputs: b}", "m.yaml:5: node 'relu_0': unknown node 'b'"},
      {"- {op: relu, name: a}\n- {op: relu, name: a}", "m.yaml:5: node 'a': the name 'a' is used twice"},
      {"- {op: relu, name: a, inputs: b}\n- {op: relu, name: b}",
       "m.yaml:4: node 'a': a cycle: a reads b reads a"},
      {"- {op: relu, name: a, inputs: a, repeat: 0}\n- {op: relu}", "a cycle"},
      {"- {op: linear, name: a, out_features: 2}\n- {op: add, inputs: [a, x]}",
       "m.yaml:5: node 'add_0': shapes [2,3,8,2] and [2,3,8,8] do not match"},
      {"- {op: add}", "add takes at least 2 inputs, but has 1"},
      {"- {op: conv, out_channels: 4, kernel_size: 9}", "m.yaml:4: node 'conv_0': the kernel spans 9"},
      {"- {op: conv, out_channels: 4, kernel_size: 1, groups: 2}", "groups (2) must divide"},
      {"- {op: conv, out_channels: 4, kernel_size: 1, padding: [1, 1, 1, 1]}",
       "'padding' has 4 values, but the input has 2 spatial axes"},
      {"- {op: flatten}\n- {op: max_pool, kernel_size: 2}",
       "m.yaml:5: node 'max_pool_0': max_pool needs an input of batch"},
      {"- {op: softmax, dim: 4}", "'dim' must be at most 3"},
      {"- {op: dropout, p: 20}", "'p' must be a number from 0 to 1"},
      {"- {op: linear, out_features: 2, weight: x}", "'x' has no weight of its own"},
      {"- {op: reshape, shape: [5, -1]}", "the input [2,3,8,8] does not fill the shape [5,-1]"},
      {"- {op: split, name: s, dim: 1, sizes: [1, 2]}\n- {op: relu, inputs: s.2}",
       "outputs count from 0, and 's' has 2"},
      {"- {op: transpose, perm: [0, 1, 1, 2]}", "perm must name each"},
      {"- {op: embedding, num_embeddings: 2, embedding_dim: 2}",
       "embedding needs int64 data, but 'x' is fp32"},
      {"- {op: cast, name: c, to: fp16}\n- {op: add, inputs: [x, c]}",
       "add needs fp32 data, but 'c' is fp16"},
      {"- {op: flatten, start_dim: 2}\n- {op: gru, hidden_size: 4, lengths: [1, 2]}",
       "'lengths' has 2 values, but the batch has 3"},
      {"- {block: missing}", "unknown block 'missing'"},
      {"- {name: a}", "a node needs either 'op' or 'block'"},
      {"- {op: relu\n- {op: relu}", "while parsing a flow mapping from line 4"},
      {"- {op: relu}\n---\nnodes: []", "goes on after its first YAML document"},
  };
  for (const auto& [nodes, message] : cases) EXPECT_THAT(error_in_nodes(nodes), HasSubstr(message));
  EXPECT_THAT(error_in(""), HasSubstr("must be a map"));
  EXPECT_THAT(error_in("inputs: {x: {shape: [4], dtype: int64}}\nnodes: [{op: relu}]"),
              HasSubstr("needs fp32 data, but 'x' is int64"));
  EXPECT_THAT(error_in("dtype: bf16\ninputs: {x: {shape: [4], dtype: fp32}}\nnodes: [{op: relu}]"),
              HasSubstr("needs bf16 data, but 'x' is fp32"));
  EXPECT_THAT(error_in("dims: {3: 4}\ninputs: {x: [3]}\nnodes: [{op: relu}]"),
              HasSubstr("'3' cannot name a size"));
}

TEST(ModelErrors, CatchTheBatchOnTheTimeAxis) {
  const std::string head =
      "dims: {batch: 4}\ninputs: {x: {shape: [batch, 4], dtype: int64}}\nnodes: [{op: embedding, "
      "num_embeddings: 9, embedding_dim: 2}, ";
  EXPECT_THAT(error_in(head + "{op: lstm, hidden_size: 2}]"),
              HasSubstr("`batch` is on the time axis of the input [4,4,2]; set batch_first: true"));
  EXPECT_EQ(error_in(head + "{op: lstm, hidden_size: 2, batch_first: true}]"), "accepted");
  EXPECT_EQ(error_in(head + "{op: transpose, perm: [1, 0, 2]}, {op: lstm, hidden_size: 2}]"), "accepted");
}

TEST(ModelErrors, AreTheOnlyWayThatADamagedFileFails) {
  check_property([] {
    constexpr std::string_view kLetters = "0129-*/[]{}:, \n&#x";
    std::string yaml = kSmallModel;
    for (int64_t edits = draw(1, 3); edits > 0; --edits)
      yaml[draw(0, std::ssize(yaml) - 1)] = kLetters[draw(0, std::ssize(kLetters) - 1)];
    const std::string message = error_in(yaml);
    RC_ASSERT(message == "accepted" || message.starts_with("m.yaml"));
  });
}

}  // namespace
}  // namespace opcost::test
