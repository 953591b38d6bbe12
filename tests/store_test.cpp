#include "costdb/catalog.hpp"
#include "costdb/schedule.hpp"
#include "costdb/sql.hpp"
#include "graph/recipe.hpp"
#include "tests/support/models.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

const std::string kKey = "conv_dgrad fp32[1,1,1,1] fp32[1,1,3,3] tf32=1 -> fp32[1,1,3,3]";

Environment gpu(const std::string& name, const std::string& cudnn = "9.19.0") {
  return {name, 132, 1 << 30, "580.1", "13.0", cudnn, "13.1.0", 1};
}

Tuning tuning_of(double time_us) {
  return {kKey, Cache::warm, Effort::normal, {}, {{.algorithm = "cudnn:1", .time_us = time_us}}};
}

double stored_us(const Store& store, const Environment& environment) {
  return store.find(environment.id(), kKey, Cache::warm).value().measurements.at(0).time_us;
}

TEST(Store, GivesBackEveryField) {
  const Sandbox sandbox;
  const Tuning tuning{
      kKey,
      Cache::cold,
      Effort::full,
      {},
      {{"cudnn:1 stages=2", "", 12.5, 0.25, 7, int64_t{1} << 35, 1e-3, {"tensor_core", "fft"}, true},
       {"cudnn:2'--", "it's wrong"}}};
  Store::open_or_create(sandbox.path("new/a.db")).add(gpu("A"), tuning);
  const Store store = Store::open(sandbox.path("new/a.db")).value();
  EXPECT_FALSE(store.find(gpu("A").id(), kKey, Cache::warm));
  const Tuning found = store.find(gpu("A").id(), kKey, Cache::cold).value();
  const auto fields = [](const Measurement& m) {
    return std::tie(m.algorithm, m.failure, m.time_us, m.spread_us, m.samples, m.workspace_bytes, m.error,
                    m.notes, m.first_pick);
  };
  EXPECT_EQ(found.effort, Effort::full);
  ASSERT_EQ(found.measurements.size(), 2);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(fields(found.measurements[i]), fields(tuning.measurements[i]));
  EXPECT_EQ(store.environments().at(0).environment.id(), gpu("A").id());
}

TEST(Store, CountsTheNewestTuningAndKeepsEnvironmentsApart) {
  const Sandbox sandbox;
  Store store = Store::open_or_create(sandbox.path("a.db"));
  for (const double time_us : {1, 5, 3}) store.add(gpu("A"), tuning_of(time_us));
  store.add(gpu("A", "9.14.0"), tuning_of(7));
  store.add(gpu("A"), {.key = kKey, .failure = "does not fit the GPU"});
  EXPECT_EQ(stored_us(store, gpu("A")), 3);
  EXPECT_EQ(stored_us(store, gpu("A", "9.14.0")), 7);
  EXPECT_FALSE(store.find(gpu("B").id(), kKey, Cache::warm));
}

TEST(Store, LeavesOtherFilesAsTheyAre) {
  const Sandbox sandbox;
  SQLite::Database(sandbox.path("foreign").string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("CREATE TABLE t (a)");
  Store::open_or_create(sandbox.path("newer"));
  SQLite::Database(sandbox.path("newer").string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 99");
  for (const auto& entry : {std::pair("foreign", "another program's"),
                            {"newer", "format version 99"},
                            {"small.yaml", "not a database"}}) {
    const std::string before = sandbox.read(entry.first);
    EXPECT_THAT(rejection([&] { Store::open(sandbox.path(entry.first)); }), HasSubstr(entry.second));
    EXPECT_THAT(rejection([&] { Store::open_or_create(sandbox.path(entry.first)); }),
                HasSubstr(entry.second));
    EXPECT_EQ(sandbox.read(entry.first), before);
  }
  EXPECT_FALSE(Store::open(sandbox.path("absent")));
  EXPECT_FALSE(exists(sandbox.path("absent")));
}

TEST(Store, StoresNoneOfABatchWithAnImpossibleTime) {
  const Sandbox sandbox;
  Store store = Store::open_or_create(sandbox.path("a.db"));
  for (const double time_us : {0.0, -1.0, HUGE_VAL}) {
    EXPECT_THAT(rejection([&] { store.add({{gpu("A"), tuning_of(1)}, {gpu("A"), tuning_of(time_us)}}); }),
                HasSubstr("impossible"));
  }
  EXPECT_TRUE(store.environments().empty());
}

TEST(Store, TakesNoKeyOfOpcostsForADamagedOne) {
  const Sandbox sandbox;
  const Store store = Store::open_or_create(sandbox.path("a.db"));
  std::vector<Program> programs;
  for (const std::string& fields : odd_operators(10, seeded(1)))
    programs.append_range(single(fields).programs());
  for (uint32_t seed = 0; seed < 40; ++seed) {
    const std::string yaml =
        seed % 2 == 0 ? random_sequence_model(seeded(seed)) : random_image_model(seeded(seed));
    const Model model = parse_model(fmt::format("mode: {}\n{}", kNames<Mode>[seed / 2 % 2], yaml), "m.yaml");
    const Optimizer optimizer = model.mode == Mode::train ? Optimizer::adam : Optimizer::none;
    programs.append_range(programs_of({model, true, optimizer}));
  }
  for (const Program& program : programs) {
    for (const KeyedProblem& problem : program.problems)
      EXPECT_EQ(rejection([&] { (void)store.problem(problem.key); }), "accepted");
  }
}

Tuning random_tuning() {
  Tuning tuning{.key = kKey};
  for (int64_t i = draw(1, 8); i > 0; --i) {
    tuning.measurements.push_back({.algorithm = fmt::format("cudnn:{}", i),
                                   .failure = i > 1 && draw(0, 3) == 0 ? "wrong" : "",
                                   .time_us = static_cast<double>(draw(1, 4)),
                                   .workspace_bytes = draw(0, 3),
                                   .notes = {draw(0, 1) == 0 ? "nondeterministic" : "fft"}});
  }
  return tuning;
}

TEST(BestCosts, AgreesWithTheEstimatesChoice) {
  const Sandbox sandbox;
  Store store = Store::open_or_create(sandbox.path("a.db"));
  const SQLite::Database db(sandbox.path("a.db").string());
  check_property([&] {
    const Tuning tuning = random_tuning();
    store.add(gpu("A"), tuning);
    SQLite::Statement best(db,
                           "SELECT group_concat(gpu || ' ' || op || ' ' || pass || ' ' || dtype || ' ' || "
                           "algorithm) FROM best_costs");
    best.executeStep();
    RC_ASSERT(best.getColumn(0).getString() ==
              "A conv backward_data tf32 " + cost_of(parse_key(tuning.key), tuning, {}).best.algorithm);
  });
}

TEST(Limits, NeverMakeACostLower) {
  check_property([] {
    const Tuning tuning = random_tuning();
    const Limits tight{draw(0, 3), draw(0, 1) == 0};
    const Cost cost = cost_of(parse_key(tuning.key), tuning, tight);
    RC_PRE(cost.basis == Basis::measured);
    RC_ASSERT(tight.admit(cost.best));
    RC_ASSERT(cost.best.time_us >=
              cost_of(parse_key(tuning.key), tuning, {tight.workspace_bytes + 1, false}).best.time_us);
  });
}

TEST(Catalog, SelectsByPartOfTheNameAndPrefersLocal) {
  const Sandbox sandbox;
  Store local = Store::open_or_create(sandbox.path("local"));
  Store shipped = Store::open_or_create(sandbox.path("shipped"));
  for (const char* name : {"NVIDIA H100", "NVIDIA H200"}) shipped.add(gpu(name), tuning_of(1));
  for (const char* name : {"NVIDIA H100", "NVIDIA A10", "NVIDIA A100"}) local.add(gpu(name), tuning_of(2));
  local.set_label(gpu("NVIDIA A10"), "old");
  EXPECT_THAT(rejection([&] { local.set_label(gpu("NVIDIA A100"), "old"); }), HasSubstr("already names"));

  const Catalog catalog(sandbox.path("local"), sandbox.path("shipped"));
  EXPECT_EQ(catalog.select("", "")->environment.gpu, "NVIDIA A100");
  EXPECT_EQ(Catalog(sandbox.path("none"), sandbox.path("shipped")).select("", "")->environment.gpu,
            "NVIDIA H100");
  EXPECT_EQ(catalog.select("h100", "")->origin, Origin::local);
  EXPECT_EQ(catalog.select("H200", "")->origin, Origin::shipped);
  EXPECT_EQ(catalog.select("", "shipped-" + gpu("NVIDIA H100").id())->origin, Origin::shipped);
  EXPECT_EQ(catalog.select("", "old"), catalog.select("nvidia a10", ""));
  EXPECT_EQ(catalog.select("a10", "")->environment.gpu, "NVIDIA A10");
  EXPECT_EQ(catalog.select("t4", ""), nullptr);
  EXPECT_THAT(rejection([&] { (void)catalog.select("00", ""); }),
              HasSubstr("NVIDIA A100; NVIDIA H100; NVIDIA H200"));
  EXPECT_THAT(rejection([&] { (void)catalog.select("h100", "old"); }), HasSubstr("is of the NVIDIA A10"));
}

TEST(Schedule, GivesAllPassesOfARecurrentLayerOneAlgorithm) {
  const auto total_us = [](const std::string& failure) {
    return cheapest(single("op: gru, input: [2, 2, 2], hidden_size: 2").programs(),
                    [&](const KeyedProblem& problem) {
                      const bool forward = problem.problem.lead().is("gru");
                      return cost_of(problem.problem,
                                     Tuning{.key = problem.key,
                                            .measurements = {{"a:1", "", forward ? 1.0 : 10.0},
                                                             {"a:2", forward ? failure : "", 5}}},
                                     {});
                    })
        .totals()
        .value()
        .total_us();
  };
  EXPECT_EQ(total_us(""), 15);
  EXPECT_EQ(total_us("wrong"), 21);
}

TEST(Schedule, TakesTheFasterLayoutUnlessItHasAGap) {
  const auto layout_for = [](Basis channels_last) {
    return cheapest(lower_each_way(parse_model(kSmallModel, "m")),
                    [&](const KeyedProblem& problem) {
                      const bool nhwc = problem.key.contains("nhwc");
                      return Cost{nhwc ? channels_last : Basis::measured, {}, {.time_us = nhwc ? 1.0 : 10.0}};
                    })
        .program.strategy.layout;
  };
  EXPECT_EQ(layout_for(Basis::measured), Layout::nhwc);
  EXPECT_EQ(layout_for(Basis::missing), Layout::nchw);
}

TEST(Schedule, TakesAMeasuredCoverBeforeAFasterPredictedOne) {
  const auto layout_for = [](const std::string& unmeasured) {
    const auto measured = [&](const KeyedProblem& problem) {
      return problem.key.contains(unmeasured) ? Cost{} : Cost{Basis::measured, {}, {.time_us = 10}};
    };
    const auto or_predicted = [&](const KeyedProblem& problem) {
      if (measured(problem).has_time()) return measured(problem);
      return Cost{Basis::predicted, {}, {.time_us = problem.key.contains("nhwc") ? 1 : 9.0}};
    };
    return cheapest(single("op: conv, input: [2, 4, 8, 8], out_channels: 4, kernel_size: 3").programs(),
                    measured, or_predicted)
        .program.strategy.layout;
  };
  EXPECT_EQ(layout_for("nhwc"), Layout::nchw);
  EXPECT_EQ(layout_for("conv"), Layout::nhwc);
}

TEST(Totals, AverageOutOnlyTheOwnDoubtOfDifferentProblems) {
  const auto high_us = [](const std::string& nodes, Doubt doubt) {
    const Model model = parse_model("{mode: infer, inputs: {x: [4]}, nodes: [" + nodes + "]}", "m");
    const Totals sum =
        as_it_stands(lower(model, {}),
                     [&](const KeyedProblem& /*problem*/) {
                       return Cost{.basis = Basis::predicted, .best = {.time_us = 5}, .doubt = doubt};
                     })
            .totals()
            .value();
    EXPECT_DOUBLE_EQ(sum.low_us() * sum.high_us(), 100);
    return sum.high_us();
  };
  EXPECT_DOUBLE_EQ(high_us("{op: relu}, {op: relu}", {.own = 0.2}), 10 * std::exp(0.2));
  EXPECT_DOUBLE_EQ(high_us("{op: relu}, {op: tanh}", {.shared = 0.2}), 10 * std::exp(0.2));
  EXPECT_DOUBLE_EQ(high_us("{op: relu}, {op: tanh}", {.own = 0.2}), 10 * std::exp(0.2 / std::sqrt(2)));
}

}  // namespace
}  // namespace opcost::test
