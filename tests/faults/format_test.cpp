// tests/data/format_1.db is twelve tunings cut from the shipped measurements. It stands for users' databases,
// so it is never written again: a new format gets a file beside it.

#include "costdb/sql.hpp"
#include "costdb/store.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

const std::string kKept = "tests/data/format_1.db";

Names first_column(const std::string& file, const std::string& sql) {
  const SQLite::Database db(file);
  Names values;
  for (SQLite::Statement rows(db, sql); rows.executeStep();) values.push_back(rows.getColumn(0).getString());
  return values;
}

/// Expects every row of the kept file's table or view in the other file, but for the columns in `except`.
void expect_same(const std::string& file, const std::string& table, const std::string& except) {
  const Names columns = first_column(
      kKept, fmt::format("SELECT 'quote(' || name || ')' FROM pragma_table_info('{}') WHERE name NOT IN ({})",
                         table, except));
  const std::string sql =
      fmt::format("SELECT {} FROM {} ORDER BY 1", fmt::join(columns, " || ' ' || "), table);
  EXPECT_FALSE(first_column(kKept, sql).empty()) << table;
  EXPECT_EQ(first_column(file, sql), first_column(kKept, sql)) << table;
}

class FormatOne : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::copy(kKept, sandbox.path("costs.db")); }

  Sandbox sandbox{Sandbox::Worker::scripted};
};

TEST_F(FormatOne, IsMergedWithEveryColumnOfEveryTableAndView) {
  ASSERT_EQ(sandbox.run("opcost merge costs.db --db new.db --json").json()["measurements"], 30);
  const Names tables = first_column(kKept, "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')");
  EXPECT_EQ(tables.size(), 9);
  // These only link rows, which the views' joins check.
  for (const std::string& table : tables)
    expect_same(sandbox.path("new.db"), table, "'id', 'problem', 'tuning'");
}

TEST_F(FormatOne, ReadsAsWhatWouldBeWrittenAgain) {
  const Store kept = Store::open(sandbox.path("costs.db")).value();
  const StoredEnvironment stored = kept.environments().at(0);
  const std::string id = stored.environment.id();
  EXPECT_EQ(id, "1e452a4c");
  EXPECT_EQ(stored.last_measured, first_column(kKept, "SELECT max(measured_at) FROM tunings").at(0));
  Store again = Store::open_or_create(sandbox.path("new.db"));
  for (const std::string& key : kept.keys(id))
    again.add(stored.environment, kept.find(id, key, Cache::warm).value());
  again.set_label(stored.environment, stored.label);
  expect_same(sandbox.path("new.db"), "environments", "");
  for (const char* table : {"problems", "tunings", "candidates"})
    expect_same(sandbox.path("new.db"), table, "'id', 'problem', 'tuning', 'uid', 'origin', 'measured_at'");
}

TEST_F(FormatOne, AnswersQueriesAndTakesNewTunings) {
  const std::string query =
      R"(echo '{"op": "linear", "input": [4224, 4096], "out_features": 4096, "bias": false,)"
      R"( "dtype": "fp16"}' | opcost query --env kept --measured-only)";
  ASSERT_EQ(sandbox.run("opcost op relu input=9").code, 0);
  const Json answer = sandbox.run(query).json();
  EXPECT_EQ(answer["algorithm"], "cublaslt:66 cluster=3 custom=5 split_k=1 stages=35 tile=24");
  EXPECT_NEAR(answer["time_us"], 181.542, 1e-3);
  EXPECT_EQ(sandbox.run("opcost export --env kept").lines().size(), 12);
}

}  // namespace
}  // namespace opcost::test
