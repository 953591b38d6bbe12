// The C library and its examples, on what a scripted worker has measured.

#include <cmath>
#include <future>

#include <opcost.h>

#include "costdb/store.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using Cost = std::unique_ptr<const opcost_cost, decltype(&opcost_release)>;
using Database = std::unique_ptr<opcost_db, decltype(&opcost_close)>;

std::string relu(int size) { return fmt::format(R"({{"op": "relu", "input": [{}]}})", size); }

class CLibrary : public testing::Test {
 protected:
  CLibrary() {
    sandbox.write("ops", relu(25) + "\n" + relu(26));
    EXPECT_EQ(sandbox.run("opcost tune small.yaml --ops ops").code, 0);
  }

  Database open(std::vector<const char*> options = {}) {
    const std::string file = sandbox.path("costs.db");
    options.insert(options.end(), {"--db", file.c_str(), "--no-shipped", nullptr});
    opcost_db* db = nullptr;
    status = opcost_open(options.data(), &db);
    return {db, opcost_close};
  }

  Cost query(const Database& db, const std::string& line) {
    const opcost_cost* cost = nullptr;
    status = opcost_query(db.get(), line.c_str(), &cost);
    return {cost, opcost_release};
  }

  Cost estimate(const Database& db, const std::string& model, std::vector<const char*> options = {}) {
    const opcost_cost* cost = nullptr;
    options.push_back(nullptr);
    status = opcost_estimate(db.get(), sandbox.path(model).c_str(), options.data(), &cost);
    return {cost, opcost_release};
  }

  Sandbox sandbox{Sandbox::Worker::scripted};
  opcost_status status = OPCOST_FAILED;
};

TEST_F(CLibrary, AnswersAsTheCommandLineDoesWithTheEngineAndItsKnobs) {
  Store store = Store::open_or_create(sandbox.path("costs.db"));
  store.add(
      store.environments().at(0).environment,
      {.key = "relu fp32[25] -> fp32[25]",
       .measurements = {{"cudnn:28 stages=4 tile_size=2", "", 7.5, 0.5, 3, 4096}, {"other:1 x=3", "", 9}}});
  // The answer outlives its handle.
  const Cost cost = query(open(), relu(25));
  ASSERT_EQ(status, OPCOST_OK) << opcost_last_error();
  const Json printed = sandbox.run("opcost query <ops").json();
  EXPECT_EQ(Json::parse(cost->json), printed);
  EXPECT_EQ(std::tuple(cost->source, cost->time_us, cost->workspace_bytes),
            std::tuple(OPCOST_MEASURED, 7.5, 4096));
  EXPECT_EQ(Json({cost->low_us, cost->high_us, cost->gpu, cost->environment, cost->cudnn_version}),
            Json({printed["low_us"], printed["high_us"], "Scripted GPU", printed["environment"], "9.1.0"}));
  ASSERT_EQ(cost->step_count, 1);
  const opcost_step& step = cost->steps[0];
  ASSERT_EQ(step.knob_count, 2);
  EXPECT_EQ(
      Json({step.library, step.engine, step.knobs[1].name, step.knobs[1].value, step.knobs[1].cudnn_type}),
      Json({"cudnn", "28", "tile_size", 2, 2}));
  EXPECT_EQ(query(open({"--workspace-limit", "1KiB"}), relu(25))->steps[0].knobs[0].cudnn_type, -1);
}

TEST_F(CLibrary, EstimatesAsTheCommandLineDoes) {
  const Database db = open({"--deterministic"});
  const Cost cost = estimate(db, "small.yaml", {"--optimize", "none"});
  ASSERT_EQ(status, OPCOST_OK) << opcost_last_error();
  EXPECT_EQ(Json::parse(cost->json),
            sandbox.run("opcost estimate small.yaml --deterministic --optimize none --json").json());
  double sum_us = 0;
  for (size_t i = 0; i < cost->step_count; ++i) sum_us += cost->steps[i].time_us;
  EXPECT_DOUBLE_EQ(sum_us, cost->time_us);
  EXPECT_STREQ(cost->steps[0].nodes[0], "stem");
}

TEST_F(CLibrary, GivesAMissingCostNoTime) {
  std::filesystem::remove(sandbox.path("costs.db"));
  const Database db = open();
  const Cost cost = query(db, relu(25));
  EXPECT_EQ(status, OPCOST_MISSING_COST);
  EXPECT_THAT(opcost_last_error(), HasSubstr("no GPU has been measured"));
  EXPECT_EQ(cost->source, OPCOST_MISSING);
  EXPECT_TRUE(std::isnan(cost->time_us) && std::isnan(cost->steps[0].time_us));
  EXPECT_TRUE(std::isnan(estimate(db, "small.yaml")->time_us));
  EXPECT_EQ(status, OPCOST_MISSING_COST);
  EXPECT_THAT(opcost_last_error(), HasSubstr("opcost tune"));
  EXPECT_FALSE(exists(sandbox.path("costs.db")));
}

TEST_F(CLibrary, NamesTheCauseOfBadInput) {
  const auto refuses = [&](const auto& result, const char* cause) {
    EXPECT_EQ(result, nullptr);
    EXPECT_EQ(status, OPCOST_BAD_INPUT);
    EXPECT_THAT(opcost_last_error(), HasSubstr(cause));
  };
  const Database db = open();
  refuses(open({"--gpus"}), "--gpus");
  refuses(open({"--dtype", "fp7"}), "fp7");
  refuses(query(db, ""), "not valid JSON");
  refuses(query(db, "\xff\xfe"), "not valid JSON");
  refuses(query(db, R"({"op": "rellu"})"), "did you mean 'relu'");
  refuses(query({nullptr, opcost_close}, relu(25)), "NULL");
  refuses(estimate(db, "absent.yaml"), "No such file");
  refuses(estimate(db, "small.yaml", {"--dim", "batch=1,2"}), "one value for each --dim");
  sandbox.write("costs.db", std::string(4096, 'x'));
  refuses(open(), "not a database");
  EXPECT_EQ(opcost_open(nullptr, nullptr), OPCOST_BAD_INPUT);
}

TEST_F(CLibrary, ServesManyThreadsFromOneHandle) {
  const Database db = open();
  const std::vector<Json> printed = sandbox.run("opcost query <ops").lines();
  const double total_us = estimate(db, "small.yaml")->time_us;
  const auto work = [&](int thread) {
    const opcost_cost* cost = nullptr;
    for (int i = 0; i < 300; ++i) {
      // Blanks make many of the lines new to the handle.
      const std::string line = relu(25 + i % 2) + std::string(i * thread % 97, ' ');
      ASSERT_EQ(opcost_query(db.get(), line.c_str(), &cost), OPCOST_OK);
      EXPECT_EQ(cost->time_us, printed[i % 2]["time_us"]);
      opcost_release(cost);
      opcost_query(db.get(), fmt::format(R"({{"op": "thread{}"}})", thread).c_str(), &cost);
      EXPECT_THAT(opcost_last_error(), HasSubstr(fmt::format("thread{}", thread)));
    }
    ASSERT_EQ(opcost_estimate(db.get(), sandbox.path("small.yaml").c_str(), nullptr, &cost), OPCOST_OK);
    EXPECT_EQ(cost->time_us, total_us);
    opcost_release(cost);
  };
  std::vector<std::future<void>> threads;
  for (int thread = 0; thread < 8; ++thread) threads.push_back(std::async(std::launch::async, work, thread));
}

TEST_F(CLibrary, ThePlannerFindsTheBestCuts) {
  const std::string planner =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "pipeline-stages";
  const auto stage_times = [&](const std::string& arguments) {
    std::vector<double> times_us;
    for (const std::string& line : split(sandbox.run(fmt::format("{} {}", planner, arguments)).out, '\n')) {
      if (line.contains("in stage")) times_us.push_back(std::stod(line));
    }
    return times_us;
  };
  sandbox.write(
      "chain.yaml",
      "{mode: infer, inputs: {x: [1, 1]}, nodes: [{op: linear, out_features: 2}, "
      "{op: linear, out_features: 3}, {op: linear, out_features: 4}, {op: linear, out_features: 5}]}");
  const Json steps = sandbox.run("opcost tune chain.yaml --json").json()["steps"];
  Store store = Store::open_or_create(sandbox.path("costs.db"));
  const std::vector<double> times_us = {10, 2, 3, 6};
  for (size_t i = 0; i < times_us.size(); ++i)
    store.add(store.environments().at(0).environment,
              {.key = steps.at(i)["key"], .measurements = {{"a:1", "", times_us[i]}}});
  EXPECT_THAT(stage_times("chain.yaml 2"), testing::ElementsAre(10, 11));
  EXPECT_THAT(stage_times("chain.yaml 4"), testing::ElementsAreArray(times_us));
  EXPECT_EQ(sandbox.run(planner + " chain.yaml 5").code, 2);

  const std::vector<double> training_us = stage_times("small.yaml 3");
  EXPECT_NEAR(std::reduce(training_us.begin(), training_us.end()), estimate(open(), "small.yaml")->time_us,
              0.2);
}

}  // namespace
}  // namespace opcost::test
