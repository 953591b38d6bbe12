// What the store's source files share of SQLite.
#pragma once

#include <cstdint>  // SQLiteCpp needs it, and does not include it.
#include <string>

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>

#include "graph/error.hpp"

namespace opcost {

/// Conditions that every tuning `t` and every measurement `m` of opcost's writing meets.
extern const std::string kSoundTuning;
extern const std::string kSoundMeasurement;

/// The key of a tuning that does not meet them, among those from this id on, or empty.
std::string first_unsound(SQLite::Database& db, int64_t first_id);

[[noreturn]] void reject_damaged(const std::string& file, std::string_view what);
[[noreturn]] void reject_unsound(const std::string& file, std::string_view key);
/// With the cause in a user's words.
[[noreturn]] void reject_failed(const std::string& file, const SQLite::Exception& error);

/// Gives SQLite's errors the file's name.
template <class Work>
auto guarded(const std::string& file, Work work) {
  try {
    return work();
  } catch (const SQLite::Exception& error) {
    reject_failed(file, error);
  }
}

template <class... Values>
SQLite::Statement prepare(SQLite::Database& db, const std::string& sql, const Values&... values) {
  SQLite::Statement statement(db, sql);
  if constexpr (sizeof...(values) > 0) SQLite::bind(statement, values...);
  return statement;
}

/// Takes its lock at once: a reader that upgrades later fails without waiting.
template <class Work>
void transact(SQLite::Database& db, Work work, const char* begin = "BEGIN IMMEDIATE") {
  db.exec(begin);
  try {
    work();
    db.exec("COMMIT");
  } catch (...) {
    db.tryExec("ROLLBACK");
    // After a failed write, SQLite leaves the undoing to the next read.
    db.tryExec("PRAGMA schema_version");
    throw;
  }
}

}  // namespace opcost
