#include "graph/operator.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::AllOf;

TEST(Check, ReportsShapesParametersAndFlopsAtEachPointOfASweep) {
  const Sandbox sandbox;
  sandbox.write(
      "m.yaml",
      "dims: {batch: 1}\ninputs: {x: [batch, 3]}\nnodes: [{op: linear, name: fc, out_features: 2}]");
  const std::vector<Json> lines = sandbox.run("opcost check --dim batch=4,8 m.yaml --json").lines();
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[1]["outputs"], Json::parse(R"([{"name": "fc", "shape": [8, 2]}])"));
  EXPECT_EQ(lines[1]["nodes"][0]["op"], "linear");
  EXPECT_EQ(lines[1]["parameters"], 8);
  EXPECT_EQ(lines[1]["flops"], 2 * 8 * 3 * 2);
  EXPECT_THAT(sandbox.run("opcost check m.yaml").out, HasSubstr("8 trainable parameters"));
}

TEST(Estimate, IsTheSumOfItsStepsAndSaysWhatItIsOf) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  ASSERT_EQ(sandbox.run("opcost tune small.yaml").code, 0);
  const Json estimate = sandbox.run("opcost estimate small.yaml --json").json();
  std::map<bool, double> sums;
  for (const Json& step : estimate["steps"]) sums[step["pass"] == "forward"] += step["time_us"].get<double>();
  EXPECT_DOUBLE_EQ(estimate["forward_us"], sums[true]);
  EXPECT_DOUBLE_EQ(estimate["backward_us"], sums[false]);
  EXPECT_DOUBLE_EQ(estimate["total_us"], sums[true] + sums[false]);
  EXPECT_THAT(sandbox.run("opcost estimate small.yaml").out,
              AllOf(HasSubstr("Scripted GPU"), HasSubstr("fp32 (the default), training"),
                    HasSubstr("tuning gains 1."), HasSubstr("2.00x"), HasSubstr("cudnn:knobbed tile=3"),
                    HasSubstr("Left out: optimizer")));
}

TEST(Estimate, CountsTheOptimizersTimeAndState) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  sandbox.write("m.yaml",
                "{dtype: bf16, inputs: {x: [4, 64]}, nodes: [{op: linear, out_features: 128, bias: false}]}");
  const Json plain = sandbox.run("opcost tune m.yaml --json").json();
  EXPECT_EQ(sandbox.run("opcost estimate m.yaml --optimizer sgd").code, 4);
  for (const auto& [name, copies] : {std::pair("sgd", 2), std::pair("adam", 3)}) {
    const Json with = sandbox.run(fmt::format("opcost tune m.yaml --json --optimizer {}", name)).json();
    EXPECT_GT(with["update_us"], 0);
    EXPECT_DOUBLE_EQ(with["total_us"], plain["total_us"].get<double>() + with["update_us"].get<double>());
    EXPECT_EQ(with["memory"]["weights"], 64 * 128 * 2);
    EXPECT_EQ(with["memory"]["gradients"], 64 * 128 * 2);
    EXPECT_EQ(with["memory"]["optimizer"], 64 * 128 * 4 * copies);
    EXPECT_EQ(with["memory_bytes"],
              plain["memory_bytes"].get<int>() + with["memory"]["optimizer"].get<int>());
    EXPECT_THAT(with["leaves_out"], testing::Not(testing::Contains("optimizer")));
  }
  EXPECT_EQ(sandbox.run("opcost estimate m.yaml --optimizer adam --mode infer").code, 2);
}

TEST(Estimate, GivesNoTotalButACommandThatMeasuresWhatIsMissing) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  sandbox.write("it's $mine.yaml", kSmallModel);
  const std::string estimate = R"(opcost estimate "it's \$mine.yaml" --dim batch=2 --dtype bf16)";
  const Outcome missing = sandbox.run(estimate);
  EXPECT_EQ(missing.code, 4);
  EXPECT_EQ(missing.out, "");
  EXPECT_THAT(missing.err, HasSubstr("stem forward: not measured: conv bf16[2,3,13,12]"));
  EXPECT_FALSE(exists(sandbox.path("costs.db")));
  EXPECT_EQ(sandbox.run(missing.err.substr(missing.err.find("opcost tune"))).code, 0);
  EXPECT_EQ(sandbox.run(estimate).code, 0);
}

TEST(Query, AnswersEveryLineInOrder) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  ASSERT_EQ(
      sandbox.run("opcost op conv input=2,3,8,8 out_channels=4 kernel_size=3 'padding=[0,1],[0,1]'").code, 0);
  const std::string conv =
      R"({"op": "conv", "input": [2, 3, 8, 8], "kernel_size": 3, "padding": [[0, 1], [0, 1]], "out_channels": )";
  sandbox.write("good", conv + "4}\n" + conv + "5}\n" + R"({"op": "flatten", "input": [2, 3]})" + "\n");
  sandbox.write("bad", "nonsense\n" + conv + "4, \"out_channels\": 5}\n");
  EXPECT_EQ(sandbox.run("opcost query --measured-only < good").code, 4);

  const Outcome outcome = sandbox.run("cat bad good | opcost query --measured-only");
  const std::vector<Json> lines = outcome.lines();
  EXPECT_EQ(outcome.code, 2);
  ASSERT_EQ(lines.size(), 5);
  EXPECT_THAT(lines[0]["error"].get<std::string>(), HasSubstr("not valid JSON"));
  EXPECT_THAT(lines[1]["error"].get<std::string>(), HasSubstr("repeated key"));
  EXPECT_EQ(lines[2]["source"], "measured");
  EXPECT_EQ(lines[2]["output"], Json({2, 4, 7, 7}));
  EXPECT_EQ(lines[3]["source"], "missing");
  EXPECT_TRUE(lines[3]["time_us"].is_null());
  EXPECT_EQ(lines[4]["time_us"], 0);
}

TEST(Op, ReadsListsOfOneItem) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  for (const std::string words : {"parameter shape=4", "split input=4 dim=0 sizes=4",
                                  "add 'inputs=[4]' other=1", "add 'inputs=[[4],[1]]'", "relu 'input=[4]'"}) {
    EXPECT_EQ(sandbox.run("opcost op --json " + words).json()["output"], Json({4})) << words;
  }
}

TEST(Query, AnswersBeforeItsInputEnds) {
  const Sandbox sandbox;
  const Outcome outcome = sandbox.run(
      R"(mkfifo answers; { echo '{"op": "flatten", "input": [2, 3]}'; head -n 1 answers >&3; } 3>got |
                                         timeout 60 opcost query > answers; cat got)");
  EXPECT_EQ(outcome.json()["output"], Json({2, 3}));
}

TEST(ExitCodes, AreTwoForBadInputEvenWithoutAGpu) {
  const Sandbox sandbox;
  for (const auto& [command, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "Usage"},
           {"check absent.yaml", "No such file"},
           {"check .", "Is a directory"},
           {"estimate small.yaml --workspace-limit -1", "workspace-limit"},
           {"check small.yaml --dim batch", "NAME=NUMBERS"},
           {"tune small.yaml --dtype bf61", "did you mean 'bf16'"},
           {"tune small.yaml --effort hard", "quick, normal, full"},
           {"tune", "needs a model"},
           {"op conv input=1,1,4,4", "'out_channels' is missing"},
           {"run small.yaml --weights small.yaml", "not a safetensors file"},
           {"run small.yaml --results small.yaml", "would overwrite"},
           {"estimate small.yaml --env nope", "unknown environment"}}) {
    const Outcome outcome = sandbox.run("opcost " + command);
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST(ExitCodes, AreThreeWithTheReasonInABuildWithoutCuda) {
  const Sandbox sandbox;
  for (const std::string command :
       {"tune small.yaml", "run small.yaml", "op relu input=4", "doctor", "doctor --json"}) {
    const Outcome outcome = sandbox.run("opcost " + command);
    EXPECT_EQ(outcome.code, 3) << command;
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr("built without CUDA"));
  }
  EXPECT_FALSE(exists(sandbox.path("costs.db")));
}

TEST(Shipped, CoversTheZoo) {
  const Sandbox sandbox;
  std::filesystem::copy("models", sandbox.path("share/opcost"));
  const Outcome outcome = sandbox.run(
      "for gpu in h100 h200; do for mode in train infer; do "
      "opcost estimate share/opcost/*.yaml --gpu $gpu --json --mode $mode --measured-only || exit; "
      "done; done; for optimizer in sgd adam; do "
      "opcost estimate share/opcost/*.yaml --gpu h100 --json --optimizer $optimizer --measured-only || exit; "
      "done");
  EXPECT_EQ(outcome.code, 0) << "after changing a kernel or a key, run tools/ship_costs.sh\n" << outcome.err;
  EXPECT_EQ(outcome.json()["origin"], "shipped");
  EXPECT_THAT(sandbox.run("sqlite3 share/opcost/costs.db 'SELECT DISTINCT gpu FROM best_costs'").out,
              testing::AllOf(HasSubstr("H100"), HasSubstr("H200")));
  EXPECT_LE(std::filesystem::file_size("models/costs.db"), 10'000'000);
}

TEST(Commands, ThatAreMisspeltGetTheNearestName) {
  const Outcome outcome = Sandbox().run("opcost estimat small.yaml");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_EQ(outcome.err, "opcost: unknown command 'estimat'; did you mean 'estimate'?\n");
}

TEST(Names, CannotSteerTheTerminal) {
  const Sandbox sandbox;
  sandbox.write("m.yaml", R"({inputs: {x: [1]}, nodes: [{op: relu, name: "a\e[2J{}"}]})");
  EXPECT_THAT(sandbox.run("opcost check m.yaml").out, HasSubstr("a?[2J{}"));
}

}  // namespace
}  // namespace opcost::test
