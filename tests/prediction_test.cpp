// The cost model, on timings of a made-up GPU whose law is known.

#include <cmath>
#include <random>

#include "costdb/checked_key.hpp"
#include "costdb/in_graph.hpp"
#include "costdb/prediction/cost_model.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/survey.hpp"

namespace opcost::test {
namespace {

Gpu datasheet(const std::string& name) {
  const std::vector<Gpu> all = common_gpus();
  Gpu gpu = *std::ranges::find(all, name, &Gpu::name);
  gpu.sustained = {};
  return gpu;
}

const Gpu kH100 = datasheet("NVIDIA H100 80GB HBM3");
const Gpu kH200 = datasheet("NVIDIA H200");

Problem product(int64_t m, int64_t n, int64_t k, const std::string& type = "bf16") {
  return parse_key(fmt::format("matmul {3}[{0},{2}] {3}[{2},{1}] -> {3}[{0},{1}]", m, n, k, type));
}

double law_us(const Problem& problem, const Gpu& gpu) {
  const auto [arithmetic_us, memory_us] = roofline(problem, gpu);
  return 3 + std::max(arithmetic_us / 0.6, memory_us / 0.8);
}

/// Each is off the law by up to a tenth.
std::vector<Timing> timings(size_t count, const Gpu& gpu, uint32_t seed) {
  std::mt19937 random(seed);
  const auto share = [&] { return static_cast<double>(random()) / std::mt19937::max(); };
  const auto size = [&] { return 64 * std::lround(std::exp2(7 * share())); };
  std::vector<Timing> all;
  while (all.size() < count) {
    const Shape sizes = {size(), size(), size()};
    const Problem problem = product(sizes[0], sizes[1], sizes[2]);
    all.push_back({problem, Cache::cold, law_us(problem, gpu) * (0.9 + 0.2 * share())});
  }
  return all;
}

Evidence evidence(size_t count, const Gpu& gpu) {
  return {gpu, false, [=] { return timings(count, gpu, 1); }};
}

double width(const Cost& cost) { return cost.doubt.whole(); }

/// The mean error against the law, and the share of new timings that are in their intervals.
std::pair<double, double> score(CostModel& model, const Gpu& gpu) {
  constexpr size_t kCount = 1000;
  double error = 0;
  double held = 0;
  for (const Timing& timing : timings(kCount, gpu, 2)) {
    const Cost cost = model.predict(timing.problem, timing.cache);
    error += std::abs(cost.best.time_us / law_us(timing.problem, gpu) - 1);
    held += std::abs(std::log(cost.best.time_us / timing.time_us)) <= width(cost) ? 1 : 0;
  }
  return {error / kCount, held / kCount};
}

TEST(CostModel, LearnsALawAndHoldsNineInTenNewTimings) {
  CostModel model(evidence(1500, kH100), {});
  const auto [error, held] = score(model, kH100);
  EXPECT_LT(error, 0.06);
  EXPECT_NEAR(held, 0.9, 0.05);
  const Assessment own = model.assess().at(0);
  EXPECT_EQ(own.tested, 1500);
  // No model can do better than the noise, so an error under it would have seen the answers.
  EXPECT_NEAR(own.median_error, 0.065, 0.02);
  EXPECT_NEAR(own.coverage, 0.9, 0.05);
}

TEST(CostModel, CarriesALawToAnotherDatasheet) {
  CostModel model({kH200}, {evidence(500, kH100)});
  const auto [error, held] = score(model, kH200);
  EXPECT_LT(error, 0.08);
  EXPECT_GT(held, 0.85);
}

TEST(CostModel, ExpectsLessFp32OfABoardWithFewerWatts) {
  const auto time_us = [](double watts) {
    Gpu gpu = kH200;
    gpu.watts = watts;
    CostModel model({gpu}, {evidence(500, kH100)});
    return model.predict(product(8192, 8192, 8192, "fp32"), Cache::cold).best.time_us;
  };
  EXPECT_NEAR(time_us(700.0 / 8) / time_us(700), 2, 0.2);
}

TEST(CostModel, IsLessSureFarFromItsData) {
  CostModel model(evidence(500, kH100), {});
  const Problem usual = product(1024, 1024, 1024);
  const double near = width(model.predict(usual, Cache::cold));
  EXPECT_GT(width(model.predict(product(3, 5, 4'000'001), Cache::cold)), 2 * near);
  EXPECT_GT(width(model.predict(product(1024, 1024, 1024, "fp32"), Cache::cold)), 2 * near);
  const auto shared_doubt = [&](const Gpu& gpu) {
    return CostModel({gpu}, {evidence(500, kH100)}).predict(usual, Cache::cold).doubt.shared;
  };
  EXPECT_GT(shared_doubt(kH200), model.predict(usual, Cache::cold).doubt.shared);
  EXPECT_GT(shared_doubt(datasheet("NVIDIA L4")), 2 * shared_doubt(kH200));
}

TEST(CostModel, PredictsNothingWithoutABasisOrForATypeThatIsLacking) {
  CostModel model({datasheet("Tesla T4")}, {evidence(50, kH100)});
  EXPECT_EQ(model.predict(product(64, 64, 64, "fp16"), Cache::cold).basis, Basis::predicted);
  EXPECT_EQ(model.predict(product(64, 64, 64, "fp16"), Cache::warm).basis, Basis::missing);
  EXPECT_EQ(model.predict(parse_key("relu fp16[8] -> fp16[8]"), Cache::cold).basis, Basis::missing);
  EXPECT_EQ(model.predict(product(64, 64, 64), Cache::cold).why, "the Tesla T4 has no bf16");
  EXPECT_EQ(
      CostModel({Gpu{"no datasheet"}}, {evidence(50, kH100)}).predict(product(64, 64, 64), Cache::cold).basis,
      Basis::missing);
}

TEST(CostModel, PredictsWhatAColdCacheAndSustainedLoadAdd) {
  const auto extra_us = [](const Problem& problem) { return problem.bytes() < 12 << 20 ? 3.0 : 0; };
  const Evidence loaded{kH100, false, [&] {
                          std::vector<Timing> all = timings(1000, kH100, 1);
                          for (Timing& timing : all) {
                            timing.cache = Cache::warm;
                            timing.load = {extra_us(timing.problem), 50 << 20};
                          }
                          all[0].load.sustained_us = 1.25 * all[0].time_us;
                          return all;
                        }};
  CostModel own(loaded, {});
  EXPECT_NEAR(own.predict_load(product(500, 512, 512), 10).cold_extra_us, 3, 0.3);
  EXPECT_NEAR(own.predict_load(product(6000, 6144, 6144), 700).cold_extra_us, 0, 0.3);
  const UnderLoad borrowed = CostModel({kH200}, {loaded}).predict_load(product(500, 512, 512), 10);
  EXPECT_NEAR(borrowed.cold_extra_us, 3, 0.5);
  EXPECT_DOUBLE_EQ(borrowed.sustained_us, 12.5);
  EXPECT_EQ(borrowed.l2_bytes, 50 << 20);
  EXPECT_EQ(own.predict_load(parse_key("relu fp16[8] -> fp16[8]"), 2).cold_extra_us, 0);
}

TEST(CostModel, GivesFiniteFiguresFromAnyTimings) {
  check_property([] {
    const auto size = [] { return draw(1, int64_t{1} << draw(0, 19)); };
    std::vector<Timing> few;
    for (int64_t left = draw(1, 20); left > 0; --left) {
      few.push_back({few.empty() || draw(0, 2) > 0 ? product(size(), size(), size()) : few.back().problem,
                     Cache::warm, std::exp2(draw(-9, 30))});
    }
    const Evidence known{kH100, false, [&] { return few; }};
    const Problem asked = draw(0, 1) == 0 ? few[0].problem : product(size(), size(), size());
    const Cost cost =
        (draw(0, 1) == 0 ? CostModel(known, {}) : CostModel({kH200}, {known})).predict(asked, Cache::warm);
    RC_ASSERT(std::isnormal(cost.best.time_us) && cost.best.time_us > 0);
    RC_ASSERT(std::isnormal(width(cost)));
  });
}

TEST(CostModel, DescribesEveryProblemAndReadsItsKeyBack) {
  std::vector<KeyedProblem> problems;
  for (const Prospect& prospect : random_prospects(1, 60, kH100, Cache::warm))
    problems.push_back(prospect.problem);
  for (const std::string& fields : odd_operators(9, seeded(1))) {
    for (const Program& program : single(fields).programs()) problems.append_range(program.problems);
  }
  std::set<Family> families;
  for (const auto& [key, problem] : problems) {
    const Work work = describe(problem, kH100, Cache::warm);
    EXPECT_TRUE(std::ranges::all_of(work.point, [](float x) { return std::isfinite(x); })) << key;
    EXPECT_TRUE(std::isnormal(combine(work.floor_us))) << key;
    EXPECT_EQ(rejection([&text = key] { parse_checked_key(text); }), "accepted") << key;
    families.insert(family_of(problem));
  }
  EXPECT_EQ(families.size(), kNames<Family>.size());
}

TEST(CostModel, AStridedGradientCountsOnlyThePositionsThatItReaches) {
  const auto arithmetic_us = [](const std::string& rest) {
    const Problem problem = parse_key("conv_dgrad fp32[64,2048,14,14] fp32[2048,1024,1,1] " + rest);
    return describe(problem, kH100, Cache::warm).floor_us[static_cast<size_t>(Term::fp32)];
  };
  EXPECT_DOUBLE_EQ(arithmetic_us("stride=2,2 -> fp32[64,1024,28,28]"),
                   arithmetic_us("-> fp32[64,1024,14,14]"));
}

TEST(CostModel, TellsARecurrentLayerInBf16FromOneInFp16) {
  const auto layer = [](const std::string& dtype, int batch) {
    return parse_key(fmt::format(
        "rnn_tanh {0}[32,{1},128] {0}[33024] hidden=128 -> {0}[32,{1},128] {0}[1,{1},128]", dtype, batch));
  };
  std::vector<Timing> all;
  for (int batch = 2; batch <= 64; batch += 2)
    all.append_range(std::vector<Timing>{{layer("fp16", batch), Cache::warm, 40},
                                         {layer("bf16", batch), Cache::warm, 130}});
  CostModel model({kH100, false, [&] { return all; }}, {});
  EXPECT_NEAR(model.predict(layer("fp16", 21), Cache::warm).best.time_us, 40, 4);
  EXPECT_NEAR(model.predict(layer("bf16", 21), Cache::warm).best.time_us, 130, 13);
}

TEST(Survey, DrawsOnlyValidBlocksOfTypesThatTheGpuHas) {
  const std::vector<Prospect> prospects = random_prospects(7, 1500, datasheet("Tesla T4"), Cache::warm);
  EXPECT_GT(prospects.size(), 1000);
  for (const Prospect& prospect : prospects)
    ASSERT_THAT(prospect.problem.key, testing::Not(HasSubstr("bf16")));
}

TEST(Survey, TakesWhatIsInDoubtButNotItsTwin) {
  const std::vector<Prospect> prospects = {{{"sure", product(64, 64, 64)}, 1, 0.1},
                                           {{"unsure", product(8192, 8192, 8192)}, 1, 0.6},
                                           {{"twin", product(8192, 8192, 8256)}, 1, 0.5}};
  EXPECT_THAT(most_informative(prospects, 2, kH100, Cache::warm), testing::ElementsAre(1, 0));
}

TEST(Survey, StopsInTimeAndGoesOnFromThere) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  const Outcome outcome = sandbox.run("timeout 300 opcost survey --time-limit 3 --json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json survey = outcome.json();
  EXPECT_GT(survey["tuning"]["measured"], 0);
  EXPECT_EQ(survey["families"], sandbox.run("opcost fit --json").json()["families"]);
  EXPECT_EQ(sandbox.run("sqlite3 costs.db 'SELECT DISTINCT effort FROM tunings'").out, "quick\n");
  EXPECT_EQ(sandbox.run("sqlite3 costs.db 'SELECT key FROM problems ORDER BY id DESC LIMIT 1'").out,
            full_load().key + "\n");
  // Only that one is asked for again.
  EXPECT_EQ(sandbox.run("opcost survey --time-limit 1 --json").json()["tuning"]["known"], 1);
}

TEST(Predictions, FillWhatTuningLeftAndSaySo) {
  const Sandbox sandbox(Sandbox::Worker::scripted);
  ASSERT_EQ(sandbox.run("opcost tune small.yaml").code, 0);
  const std::string before = sandbox.read("costs.db");
  EXPECT_EQ(sandbox.run("opcost estimate small.yaml --json").json()["measured_share"], 1);
  const std::string other = " small.yaml --dim batch=5";
  const Json estimate = sandbox.run("opcost estimate --json" + other).json();
  EXPECT_EQ(estimate["source"], "predicted");
  EXPECT_LT(estimate["low_us"], estimate["total_us"]);
  EXPECT_GT(estimate["high_us"], estimate["total_us"]);
  double measured_us = 0;
  for (const Json& step : estimate["steps"])
    measured_us += step["source"] == "measured" ? step["time_us"].get<double>() : 0;
  EXPECT_NEAR(estimate["measured_share"], measured_us / estimate["total_us"].get<double>(), 1e-9);
  EXPECT_THAT(sandbox.run("opcost estimate" + other).out,
              testing::ContainsRegex("total +~.*predicted.*90% interval"));
  EXPECT_EQ(sandbox.run("opcost estimate --measured-only" + other).code, 4);
  EXPECT_EQ(sandbox.run("opcost run" + other).code, 4);
  EXPECT_EQ(sandbox.read("costs.db"), before);
}

TEST(Predictions, AreTheSameInALongStreamAsOneAtATime) {
  const Sandbox sandbox;
  std::filesystem::copy("models", sandbox.path("share/opcost"));
  // Past the number of misses at which look-ups change, with a bad line and a measured one at the end.
  Names lines;
  for (int rows = 1; rows <= 3000; ++rows)
    lines.push_back(
        fmt::format(R"({{"op": "{}", "input": [{}, 72]}})", rows % 2 == 0 ? "relu" : "layer_norm", rows));
  lines.emplace_back("{");
  lines.emplace_back(R"({"op": "linear", "input": [64, 2048], "out_features": 1000, "dtype": "bf16"})");
  sandbox.write("all", fmt::to_string(fmt::join(lines, "\n")));
  const Outcome outcome = sandbox.run("opcost query <all");
  EXPECT_EQ(outcome.code, 2);
  const std::vector<Json> answers = outcome.lines();
  ASSERT_EQ(answers.size(), lines.size());
  for (int row = 0; row < 3000; ++row) ASSERT_EQ(answers[row]["output"][0], row + 1);
  EXPECT_EQ(answers.back()["source"], "measured");
  for (const size_t row : {0, 1501, 2999, 3000, 3001})
    EXPECT_EQ(answers[row], sandbox.run(fmt::format("echo '{}' | opcost query", lines[row])).json());
}

TEST(Predictions, ReachGpusOfTheTableAndOfTheUser) {
  const Sandbox sandbox;
  std::filesystem::copy("models", sandbox.path("share/opcost"));
  const auto estimate = [&](const std::string& options) {
    return sandbox.run("opcost estimate resnet18 --json " + options);
  };
  const Json l4 = estimate("--gpu l4").json();
  EXPECT_EQ(l4["gpu"], "NVIDIA L4");
  EXPECT_EQ(l4["measured_share"], 0);
  EXPECT_GT(l4["low_us"], estimate("--gpu h100").json()["high_us"]);
  EXPECT_EQ(estimate("--gpu t4").json()["source"], "unsupported");
  EXPECT_THAT(estimate("--gpu v100").err, HasSubstr("fits several GPUs"));
  EXPECT_EQ(estimate("--gpu l4 --no-shipped").code, 4);

  const std::string sheet =
      "{gpu: Mine, sm_count: 58, l2_mb: 48, memory_gb: 24, fp32_tflops: 30, bf16_tflops: 120, ";
  sandbox.write("slow.yaml", sheet + "bandwidth_gb_s: 300}");
  sandbox.write("fast.yaml", sheet + "bandwidth_gb_s: 900}");
  sandbox.write("typo.yaml", sheet + "bandwidth_gb_s: 0.9}");
  EXPECT_GT(estimate("--gpu-spec slow.yaml").json()["total_us"],
            estimate("--gpu-spec fast.yaml").json()["total_us"]);
  EXPECT_THAT(estimate("--gpu-spec typo.yaml").err,
              HasSubstr("typo.yaml:1: 'bandwidth_gb_s' must be a number from 20"));
}

}  // namespace
}  // namespace opcost::test
