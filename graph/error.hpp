#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace opcost {

/// The process's exit code.
enum class Exit { done = 0, check_failed = 1, bad_input = 2, no_gpu = 3, missing_cost = 4 };

struct Location {
  std::string file;
  int line = 0;
  std::string node;
};

/// An error for the user. Inner code knows the cause; outer code adds the place as the error passes.
class Error : public std::exception {
 public:
  Error(Exit code, std::string cause, Location where = {});

  /// Fills in the parts of the location that are still unknown.
  void locate(const Location& where);

  [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
  [[nodiscard]] Exit code() const { return code_; }

 private:
  Exit code_;
  std::string cause_;
  Location where_;
  std::string message_;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Exit::bad_input, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void reject_at(int line, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Exit::bad_input, fmt::format(format, std::forward<Args>(args)...), {.line = line});
}

/// Runs `work`, and gives any Error that leaves it this location.
template <class Work>
auto located(const Location& where, Work&& work) {
  try {
    return work();
  } catch (Error& error) {
    error.locate(where);
    throw;
  }
}

}  // namespace opcost
