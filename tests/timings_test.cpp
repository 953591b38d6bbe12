// `import` and `export`, and the files that they read and write.

#include "costdb/checked_key.hpp"
#include "costdb/prediction/work.hpp"
#include "costdb/records.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using Rows = std::vector<std::map<std::string, std::string>>;

Rows read(const std::string& text) {
  Rows rows;
  read_records(text, "f", [&](const Value& record) {
    rows.emplace_back();
    for (const Value& entry : record.entries())
      rows.back()[entry.key] = entry.is_list() ? to_string(entry.shape()) : entry.text;
  });
  return rows;
}

TEST(Records, AreTheSameHoweverTheyWereSaved) {
  const Rows expected = {{{"gpu", "A, B"}, {"input", "[2,3]"}, {"time_us", "2.558"}}};
  for (const char* text :
       {"gpu,input,time_us\n\"A, B\",\"[2, 3]\",2.558",
        "\xEF\xBB\xBFgpu;input;time_us;\r\n\r\n;;;\r\nA, B;[2,3];2,558;\r\n",
        "sep=,\ngpu,input,time_us\n\"A, B\",\"[2,3]\",2.558",
        "\ngpu\tinput\ttime_us\rA, B\t[2,3]\t\"2.558\"\r",
        "gpu , input, time_us, unused\n \"A, B\", \"[2,3]\" , 2.558,\n",
        "\xEF\xBB\xBF\n{\"gpu\": \"A, B\", \"input\": [2, 3], \"time_us\": \"2.558\"}\r\n\r\n"})
    EXPECT_EQ(read(text), expected) << text;
  EXPECT_EQ(read("{\"a\": 1}\r{\"a\": 2}\r").size(), 2);
  // Another row shows that the mark is decimal.
  EXPECT_EQ(read("a;b\n1;2.558\n1;0.125").at(0).at("b"), "2.558");
  EXPECT_EQ(read("a\tb\n1\t2,558\n1\t2,5").at(0).at("b"), "2.558");
}

TEST(Records, RefuseWhatIsAmbiguousOrBroken) {
  for (const auto& entry : std::vector<std::pair<std::string, std::string>>{
           {"a,b\n1,\"1,234\"", "f:2: '1,234' in 'b' is ambiguous"},
           {"a;b\n1;610\n1;5.120", "f:3: '5.120' in 'b' is ambiguous"},
           {"a;b\n1;2,5\n1;1.234", "f:3: 'b' has both decimal points and commas"},
           {"a,b\n\"x\ny\",1\n1,2,5", "f:4: the row has 3 cells"},
           {"Timings,,\na,b,c", "f:1: the first line must be"},
           {"a,b\n1,\"2", "f:2: a quote is never closed"},
           {std::string("a\0,\0b\0", 6), "not UTF-8"},
           {"[{\"a\": 1}]", "one object a line"}})
    EXPECT_THAT(rejection([&] { read(entry.first); }), HasSubstr(entry.second));
}

TEST(Records, KeepAnyTextAndNoFormula) {
  check_property([] {
    const std::string letters = "a=+-@'\",;\n ";
    std::string text;
    for (int64_t left = draw(0, 6); left > 0; --left) text += letters[draw(0, text.empty() ? 8 : 10)];
    text += 'z';
    const std::string cell = csv_cell(text);
    RC_ASSERT(!std::string("=+-@").contains(cell[cell.starts_with('"') ? 1 : 0]));
    RC_ASSERT(read("a,b\n" + cell + ",1\n").at(0).at("a") == text);
  });
}

TEST(CheckedKeys, AreRefusedOrCanBeDescribed) {
  std::vector<std::string> keys;
  for (const char* fields :
       {"op: conv, input: [2, 4, 8, 8], out_channels: 4, kernel_size: 3, stride: 2",
        "op: lstm, input: [3, 2, 4], hidden_size: 4", "op: linear, input: [2, 4], out_features: 4",
        "op: max_pool, input: [2, 4, 8], kernel_size: 2",
        "op: attention, dtype: fp16, inputs: [[1, 2, 8, 8], [1, 2, 8, 8], [1, 2, 8, 8]]"}) {
    for (const Program& program : single(fields).programs()) {
      for (const KeyedProblem& problem : program.problems) keys.push_back(problem.key);
    }
  }
  check_property([&] {
    const auto any_words = [&] { return split(keys[draw(0, std::ssize(keys) - 1)], ' '); };
    Names words = any_words();
    const Names others = any_words();
    words[draw(0, std::ssize(words) - 1)] = draw(0, 3) == 0 ? "" : others[draw(0, std::ssize(others) - 1)];
    std::erase(words, "");
    rejection([&] {
      const Work work =
          describe(parse_checked_key(fmt::to_string(fmt::join(words, " "))), Gpu{}, Cache::warm);
      RC_ASSERT(std::ranges::all_of(work.point, [](float x) { return std::isfinite(x); }));
    });
  });
}

TEST(CheckedKeys, RefuseNumbersThatNothingCanBeCountedFrom) {
  for (const char* key : {"attention fp32[1,1,2,8] fp32[1,2,2,8] fp32[1,2,2,8] -> fp32[1,1,2,8]",
                          "relu fp32[4] kernel=1e+300 -> fp32[4]", "relu fp32[4] \"=1 -> fp32[4]",
                          "gru fp32[1,1,1] fp32[12] bias=nan hidden=1 -> fp32[1,1,1]"})
    EXPECT_THAT(rejection([&] { parse_checked_key(key); }), HasSubstr("lacks the tensors or attributes"))
        << key;
  EXPECT_THAT(rejection([] { parse_checked_key("relu fp32[1099511627776]{1099511627776} -> fp32[1]"); }),
              HasSubstr("out of range"));
}

TEST(GpuSpecs, AreTheSameHoweverTheyWereSaved) {
  const Sandbox sandbox;
  const auto read_spec = [&](const char* file, const std::string& text) {
    sandbox.write(file, text);
    return read_gpus(sandbox.path(file));
  };
  const std::string header = "gpu\tsm_count\tl2_mb\tmemory_gb\tbandwidth_gb_s\tfp32_tflops\r\n";
  const std::string line = "My\u00a0GPU\t114\t50\t80\t2048\t51,25\r\n";
  for (const std::vector<Gpu>& gpus :
       {read_spec("g.tsv", header + line),
        read_spec("g.json", R"({"GPU":" My GPU ","sm_count":"114","l2_mb":50,"memory_gb":80,)"
                            R"("bandwidth_gb_s":2048,"fp32_tflops":51.25})")}) {
    EXPECT_EQ(gpus.at(0).name, "My GPU");
    EXPECT_EQ(gpus.at(0).peak(Precision::fp32), 51.25e6);
  }
  EXPECT_THAT(rejection([&] { read_spec("g.tsv", header + line + line); }),
              HasSubstr("g.tsv:3: the My GPU is described twice"));
}

TEST(OpsFile, IsReadAsATimingFileIs) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  sandbox.write("ops.csv", "op;input\r\nrelu;[64]\r\n");
  EXPECT_EQ(sandbox.run("opcost tune --ops ops.csv --json").json()["source"], "measured");
  EXPECT_THAT(sandbox.run("opcost tune --ops /dev/null").err, HasSubstr("there is no operator"));
}

const std::string kHeader = "gpu,op,input,out_features,dtype,time_us\n";
std::string row(int rows, const std::string& time) {
  return fmt::format("H100,linear,\"[{},4096]\",4096,bf16,{}\n", rows, time);
}

TEST(Import, AnswersAtOnceAndPredictsTheRest) {
  const Sandbox sandbox;
  sandbox.write("t.csv", kHeader + row(1024, "50") + row(2048, "1") + row(2048, "100") + " h" +
                             row(8192, "400").substr(1));
  EXPECT_THAT(sandbox.run("opcost import t.csv").err,
              testing::AllOf(HasSubstr("1 of 4 lines repeat"), HasSubstr("Are they in microseconds?")));
  const auto query = [&](int rows, const std::string& options) {
    return sandbox
        .run(fmt::format(
            R"(echo '{{"op": "linear", "input": [{}, 4096], "out_features": 4096}}' | opcost query --dtype bf16 {})",
            rows, options))
        .json();
  };
  EXPECT_EQ(query(2048, "")["time_us"], 100);
  EXPECT_EQ(query(2048, "")["origin"], "imported");
  EXPECT_EQ(query(4096, "")["source"], "predicted");
  EXPECT_NEAR(query(4096, "")["time_us"], 200, 20);
  EXPECT_NEAR(query(4096, "--gpu h200 --no-shipped")["time_us"], 200, 30);
  EXPECT_EQ(query(4096, "--measured-only")["source"], "missing");
  // 8192 comes after so many misses that the file is no longer asked for each.
  EXPECT_EQ(
      sandbox
          .run(R"(seq 2000 8200 | sed 's/.*/{"op": "linear", "input": [&, 4096], "out_features": 4096}/' |
                           opcost query --dtype bf16 | grep -c '"measured"')")
          .out,
      "2\n");
}

TEST(Import, IsAllOrNothingAndNamesTheLine) {
  const Sandbox sandbox;
  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {row(2, "-1"), "'time_us' must be a number"},
           {row(2, "nan"), "'time_us' must be a number"},
           {row(2, ""), "'time_us' is missing"},
           {row(0, "5"), "'input' must be at least 1"},
           {R"(H100,linear,"[2,2]","4,096",bf16,5)", "'4,096' in 'out_features' is ambiguous"},
           {"T4,linear,\"[2,2]\",2,bf16,5", "the T4 has no bf16"},
           {"H100,flatten,\"[2,2]\",,,5", "this flatten is no work"}}) {
    sandbox.write("t.csv", (kHeader + row(1, "5")).append(line));
    const Outcome outcome = sandbox.run("opcost import t.csv");
    EXPECT_EQ(outcome.code, 2);
    EXPECT_THAT(outcome.err, HasSubstr("t.csv:3: " + cause));
  }
  const std::string pipe = R"(, "gpu": "A", "time_us": 1}' | opcost import -)";
  EXPECT_THAT(
      sandbox.run(R"(echo '{"op": "linear", "input": [2, 2], "out_features": 2, "pass": "backward")" + pipe)
          .err,
      HasSubstr("one time cannot be shared"));
  EXPECT_THAT(sandbox.run(R"(echo '{"key": "conv fp32[2] -> fp32[2]")" + pipe).err,
              HasSubstr("lacks the tensors"));
  EXPECT_FALSE(exists(sandbox.path("costs.db")));
}

TEST(Export, GivesTheSameEstimateThroughEitherFormat) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  EXPECT_EQ(sandbox.run("opcost export").code, 4);
  const Json tuned = sandbox.run("opcost tune small.yaml --json").json();
  for (const std::string file : {"t.csv", "t.jsonl"}) {
    const std::string trip =
        fmt::format("opcost export -o {0} && opcost import {0} --db {0}.db >&2 && ", file);
    const Json again =
        sandbox.run(trip + fmt::format("opcost estimate small.yaml --json --db {}.db", file)).json();
    EXPECT_EQ(again["total_us"], tuned["total_us"]);
    EXPECT_EQ(again["source"], "measured");
  }
  EXPECT_THAT(sandbox.read("t.csv"), testing::StartsWith("gpu,key,"));
  EXPECT_EQ(sandbox.run("opcost export --workspace-limit 0").json()["algorithm"], "cudnn:lean");
  EXPECT_THAT(sandbox.run("opcost export -o costs.db").err, HasSubstr("would overwrite"));
  // A plan is never replayed, nor a tuning skipped, on the word of a file.
  EXPECT_EQ(sandbox.run("opcost run small.yaml --db t.csv.db").code, 4);
}

}  // namespace
}  // namespace opcost::test
