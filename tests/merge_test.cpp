#include "costdb/catalog.hpp"
#include "costdb/sql.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

Environment gpu(const std::string& name, int64_t memory_bytes = 1 << 30) {
  return {name, 132, memory_bytes, "580.1", "13.0", "9.19.0", "13.1.0", 1};
}

Tuning relu(int64_t size, double time_us = 1) {
  return {.key = fmt::format("relu fp32[{0}] -> fp32[{0}]", size),
          .measurements = {{.algorithm = "cudnn:1", .time_us = time_us}, {"cudnn:2", "wrong"}}};
}

/// Every row of a query, without the numbers that only link rows.
std::set<std::string> rows(const std::filesystem::path& file, const std::string& sql) {
  const SQLite::Database db(file.string());
  SQLite::Statement statement(db, sql);
  std::set<std::string> found;
  while (statement.executeStep()) {
    std::string row;
    for (int i = 0; i < statement.getColumnCount(); ++i) {
      const std::string name = statement.getColumnName(i);
      if (name != "id" && name != "problem" && name != "tuning")
        row += statement.getColumn(i).getString() + "|";
    }
    found.insert(row);
  }
  return found;
}

const std::string kTunings =
    "SELECT * FROM tunings t JOIN problems p ON p.id = t.problem LEFT JOIN measurements m ON m.tuning = t.id";

TEST(Merge, IsAUnionInAnyOrderAndAnyNumberOfTimes) {
  const Sandbox sandbox;
  int trial = 0;
  check_property([&] {
    const auto path = [&, folder = ++trial](auto name) {
      return sandbox.path(fmt::format("{}/{}", folder, name));
    };
    std::vector<Store> parts;
    std::set<std::string> all;
    for (int part = 0; part < 3; ++part) {
      Store& store = parts.emplace_back(Store::open_or_create(path(part)));
      const Environment environment = gpu(draw(0, 1) == 0 ? "A" : "B", draw(1, 3));
      for (int64_t i = draw(0, 2); i > 0; --i)
        store.add(environment, relu(draw(1, 3), static_cast<double>(draw(1, 9))));
      if (draw(0, 1) == 0) store.set_label(environment, fmt::format("label{}", draw(1, 2)));
      all.merge(rows(path(part), kTunings));
    }
    Store once = Store::open_or_create(path("once"));
    for (const Store& part : parts) once.merge(part);
    // Another order, through a file that is itself a merge, and with repeats.
    const int64_t last = draw(0, 2);
    parts[(last + 1) % 3].merge(parts[(last + 2) % 3]);
    parts[last].merge(parts[(last + 1) % 3]);
    RC_ASSERT(parts[last].merge(once).measurements == 0);

    RC_ASSERT(rows(path("once"), kTunings) == all);
    for (const std::string& sql : {kTunings, {"SELECT * FROM environments"}, {"SELECT * FROM best_costs"}})
      RC_ASSERT(rows(path(last), sql) == rows(path("once"), sql));
  });
}

TEST(Merge, KeepsEveryLabel) {
  const Sandbox sandbox;
  Store merged = Store::open_or_create(sandbox.path("merged"));
  for (const auto& [name, label] : {std::pair("A", "nightly"), {"A", "lab"}, {"B", "nightly"}}) {
    Store part = Store::open_or_create(sandbox.path(std::string(name) + label));
    part.add(gpu(name), relu(1));
    part.set_label(gpu(name), label);
    merged.merge(part);
  }
  const Catalog catalog(sandbox.path("merged"), std::nullopt);
  EXPECT_EQ(catalog.select("", "lab"), catalog.select("A", "nightly"));
  EXPECT_EQ(catalog.select("B", "nightly")->environment.gpu, "B");
  EXPECT_THAT(rejection([&] { (void)catalog.select("", "nightly"); }), HasSubstr("names both"));
}

TEST(Merge, ReadsAnyFileNameAndChangesNoFileThatItReads) {
  const Sandbox sandbox;
  const std::string name = "a?mode=rwc#%41 \"x\".db";
  Store::open_or_create(sandbox.path(name)).add(gpu("A"), relu(1));
  sandbox.write("empty", "");
  const std::string before = sandbox.read(name);
  const std::vector<Json> added =
      sandbox.run(fmt::format("opcost merge --json '{0}' empty '{0}'", name)).lines();
  ASSERT_EQ(added.size(), 3);
  EXPECT_EQ(added[0], Json({{"file", name}, {"tunings", 1}, {"measurements", 2}}));
  EXPECT_EQ(added[2]["tunings"], 0);
  EXPECT_EQ(sandbox.read(name), before);
  EXPECT_EQ(sandbox.read("empty"), "");
  EXPECT_EQ(sandbox.run("opcost merge costs.db --json").json()["tunings"], 0);
}

TEST(Merge, WritesNothingIfOneFileIsBad) {
  const Sandbox sandbox;
  Store::open_or_create(sandbox.path("good")).add(gpu("A"), relu(1));
  for (const auto& [file, cause] : {std::pair("absent", "no such file"), {"small.yaml", "not a database"}}) {
    const Outcome outcome = sandbox.run(fmt::format("opcost merge good {}", file));
    EXPECT_EQ(outcome.code, 2);
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr(file), HasSubstr(cause)));
    EXPECT_FALSE(exists(sandbox.path("costs.db")));
  }
}

}  // namespace
}  // namespace opcost::test
