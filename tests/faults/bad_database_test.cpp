// Every command on a database that it cannot use: a clear error, and the file as it was.

#include <random>

#include <unistd.h>

#include "costdb/sql.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::AllOf;

/// These read the times of m.yaml, or all times.
const Names kReaders = {"estimate m.yaml",
                        "run m.yaml",
                        "compare m.yaml",
                        "report m.yaml -o page.html",
                        "diff m.yaml --from mine --to mine",
                        "export",
                        "fit",
                        "doctor",
                        "merge costs.db --db merged.db"};
const Names kWriters = {"tune m.yaml --force", "op exp input=9", "survey --time-limit 60", "import times.csv",
                        "merge other.db"};
/// These need read no time.
const Names kListers = {"list", "query"};

Names joined(std::initializer_list<Names> lists) {
  Names all;
  for (const Names& list : lists) all.append_range(list);
  return all;
}

const Names kCommands = joined({kReaders, kWriters, kListers});

class BadDatabase : public testing::Test {
 protected:
  void SetUp() override {
    sandbox.write("m.yaml", "{mode: infer, inputs: {a: [9]}, nodes: [{op: relu}]}");
    sandbox.write("times.csv", "gpu,op,input,time_us\nA,relu,[4],5\n");
    ASSERT_EQ(sandbox.run("opcost tune m.yaml --label mine && opcost import times.csv --db other.db").code,
              0);
    good = sandbox.read("costs.db");
  }

  /// The database and whatever SQLite keeps beside it.
  [[nodiscard]] std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> found;
    for (const char* name : {"costs.db", "costs.db-journal", "costs.db-wal", "costs.db-shm", "merged.db"}) {
      if (exists(sandbox.path(name))) found[name] = fingerprint(sandbox.read(name));
    }
    return found;
  }

  void expect_refusals(const Names& commands, const std::string& cause,
                       const std::string& prefix = "") const {
    const auto before = files();
    for (const std::string& command : commands) {
      const Outcome outcome = sandbox.run(fmt::format("{} opcost {}", prefix, command));
      EXPECT_EQ(outcome.code, 2) << command;
      EXPECT_THAT(outcome.out + outcome.err, AllOf(HasSubstr("costs.db"), HasSubstr(cause))) << command;
      EXPECT_EQ(files(), before) << command;
    }
  }

  void execute(const std::string& sql) const {
    SQLite::Database(sandbox.path("costs.db").string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
        .exec(sql);
  }

  /// Leaves the files as a process does that is killed after these statements.
  void die_after(const std::string& sql) const {
    SQLite::Database db(sandbox.path("costs.db").string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    db.exec(sql);
    ASSERT_EQ(sandbox.run("mkdir left && cp costs.db* left").code, 0);
    db = SQLite::Database(":memory:");
    ASSERT_EQ(sandbox.run("mv left/* . && rmdir left").code, 0);
  }

  /// Stands before a command, for which permissions then count as they do not for root.
  [[nodiscard]] std::string as_user() const {
    EXPECT_EQ(
        sandbox
            .run("cp --remove-destination $(readlink bin/opcost-worker) bin/opcost-worker && chmod -R a+rX .")
            .code,
        0);
    return geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "";
  }

  Sandbox sandbox{Sandbox::Worker::scripted};
  std::string good;
};

/// Far more than the cache holds, so that it reaches the file before any commit.
const std::string kUnfinished =
    "PRAGMA cache_size = 1; BEGIN; CREATE TABLE big AS SELECT randomblob(1000000)";

TEST_F(BadDatabase, OfAnotherProgramKeepsEvenItsUnfinishedWork) {
  for (const std::string& sql :
       {kUnfinished, std::string("PRAGMA journal_mode = WAL; INSERT INTO t VALUES (1)")}) {
    ASSERT_EQ(sandbox.run("rm costs.db*").code, 0);
    die_after("CREATE TABLE t (a); " + sql);
    ASSERT_GT(files().size(), 1);
    expect_refusals(kCommands, "another program's");
  }
}

TEST_F(BadDatabase, OfANewerFormatOrNoneIsLeftAlone) {
  die_after("PRAGMA user_version = 2; " + kUnfinished);
  expect_refusals(kCommands, "upgrade opcost");
  remove(sandbox.path("costs.db-journal"));
  sandbox.write("costs.db", kSmallModel);
  expect_refusals(kCommands, "not a database");
}

TEST_F(BadDatabase, ThatIsNoFileIsNamedAsWhatItIs) {
  for (const std::string& command : joined({kWriters, kListers})) {
    EXPECT_THAT(sandbox.run(fmt::format("opcost {} --db bin", command)).err,
                HasSubstr("bin: it is a folder"));
  }
}

TEST_F(BadDatabase, ThatIsCutShortIsRefused) {
  for (const size_t bytes : {size_t{4096}, good.size() / 2, good.size() - 4096, good.size() - 1}) {
    sandbox.write("costs.db", good.substr(0, bytes));
    expect_refusals(kCommands, "it is damaged");
  }
}

TEST_F(BadDatabase, WithAGarbledPageIsRefusedOrAnswersAsBefore) {
  const Names readers = {"estimate m.yaml --json", "export", "list --json"};
  std::map<std::string, std::string> answers;
  for (const std::string& reader : readers) answers[reader] = sandbox.run("opcost " + reader).out;
  std::mt19937 random(1);
  for (size_t page = 4096; page < good.size(); page += 4096) {
    SCOPED_TRACE(page);
    std::string garbled = good;
    std::generate_n(&garbled[page], 4096, [&] { return static_cast<char>(random()); });
    sandbox.write("costs.db", garbled);
    expect_refusals(joined({kWriters, {"doctor", "merge costs.db --db merged.db"}}), "it is damaged");
    for (const std::string& reader : readers) {
      const Outcome outcome = sandbox.run("opcost " + reader);
      if (outcome.code != 0 || outcome.out != answers[reader]) expect_refusals({reader}, "it is damaged");
    }
  }
}

TEST_F(BadDatabase, WithImpossibleValuesGivesNoNumbers) {
  for (const char* change : {"measurements SET time_us = -5 WHERE failure IS NULL",
                             "measurements SET time_us = 9e999 WHERE failure IS NULL",
                             "measurements SET time_us = 'slow' WHERE algorithm = 'cudnn:lean'",
                             "measurements SET spread_us = NULL", "measurements SET workspace_bytes = -1",
                             "measurements SET workspace_bytes = 'much'", "tunings SET effort = 'great'",
                             "tunings SET l2_bytes = -1", "tunings SET sustained_us = 'long'",
                             "environments SET cudnn = '9.2.0'"}) {
    SCOPED_TRACE(change);
    sandbox.write("costs.db", good);
    execute(fmt::format("UPDATE {}", change));
    expect_refusals(joined({kReaders, kWriters}), "it is damaged");
  }
}

TEST_F(BadDatabase, WithABrokenKeyIsNeitherFittedNorHandedOn) {
  for (const char* key : {"conv -> fp32[3]", "relu fp32[9", ""}) {
    sandbox.write("costs.db", good);
    execute(fmt::format("UPDATE problems SET key = '{}' WHERE op = 'relu'", key));
    expect_refusals(
        joined({kWriters, {"estimate m.yaml", "fit", "export", "doctor", "merge costs.db --db merged.db"}}),
        "it is damaged");
  }
}

TEST_F(BadDatabase, WhoseTuningsWereDeletedLendsTheirTimesToNoNewOne) {
  execute("DELETE FROM tunings");
  expect_refusals(kWriters, "rows of tunings are missing");
}

TEST_F(BadDatabase, ThatIsReadOnlyIsReadButNotWritten) {
  const std::string user = as_user();
  ASSERT_EQ(sandbox.run("chmod 777 . && chmod 444 costs.db").code, 0);
  expect_refusals(kWriters, "it is read-only", user);
  ASSERT_EQ(sandbox.run("chmod 666 costs.db && chmod 555 .").code, 0);
  expect_refusals(kWriters, "its folder cannot be written", user);
  EXPECT_THAT(sandbox.run(user + " opcost import times.csv --db new.db").err,
              HasSubstr("folder cannot be written"));
  for (const char* command : {"estimate m.yaml", "run m.yaml", "export", "list", "doctor", "tune m.yaml"})
    EXPECT_EQ(sandbox.run(fmt::format("{} opcost {}", user, command)).code, 0) << command;
  ASSERT_EQ(sandbox.run("chmod 755 . && chmod 0 costs.db").code, 0);
  for (const std::string& command : kCommands) {
    const Outcome outcome = sandbox.run(fmt::format("{} opcost {}", user, command));
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr("costs.db: it cannot be read")) << command;
  }
}

TEST_F(BadDatabase, WithAnUnfinishedWriteGetsBackItsBytesFromAReaderWhoMayWrite) {
  die_after(kUnfinished);
  const std::string user = as_user();
  ASSERT_EQ(sandbox.run("chmod 444 costs.db").code, 0);
  expect_refusals(kListers, "a write to it was cut short", user);
  EXPECT_EQ(sandbox.run("chmod 644 costs.db && opcost list").code, 0);
  EXPECT_TRUE(sandbox.read("costs.db") == good);
  EXPECT_EQ(files().size(), 1);
}

TEST_F(BadDatabase, OnAFullDiskKeepsWhatItHad) {
  expect_refusals(kWriters, "the disk may be full", "prlimit --fsize=2000");
  // Here the journal fits, and the database cannot grow.
  const std::string limit = fmt::format("prlimit --fsize={}", good.size());
  copy(std::filesystem::path("models/costs.db"), sandbox.path("large.db"));
  ASSERT_EQ(sandbox.run("opcost export --db large.db -o large.csv").code, 0);
  expect_refusals({"merge large.db", "import large.csv"}, "the disk may be full", limit);

  EXPECT_EQ(sandbox.run(limit + " opcost tune small.yaml").code, 2);
  EXPECT_EQ(sandbox.run("opcost tune small.yaml --json").json()["source"], "measured");
}

TEST_F(BadDatabase, IsNeverMadeByReading) {
  copy(sandbox.path("costs.db"), sandbox.path("share/opcost"));
  const auto before = files();
  for (const std::string& command : joined({kReaders, kListers})) {
    if (command.starts_with("merge")) continue;
    EXPECT_EQ(sandbox.run("opcost " + command).code, 0) << command;
    (void)sandbox.run(fmt::format("opcost {} --db absent/costs.db", command));
  }
  EXPECT_EQ(files(), before);
  EXPECT_FALSE(exists(sandbox.path("absent")));
  EXPECT_EQ(sandbox.run("ls share/opcost && cmp costs.db share/opcost/costs.db").out, "costs.db\n");
}

}  // namespace
}  // namespace opcost::test
