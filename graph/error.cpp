#include "graph/error.hpp"

namespace opcost {

Error::Error(Exit code, std::string cause, Location where)
    : code_(code), cause_(std::move(cause)), where_(std::move(where)) {
  locate({});
}

void Error::locate(const Location& where) {
  if (where_.file.empty()) where_.file = where.file;
  if (where_.line == 0) where_.line = where.line;
  if (where_.node.empty()) where_.node = where.node;

  message_.clear();
  if (!where_.file.empty()) {
    message_ = where_.line > 0 ? fmt::format("{}:{}: ", where_.file, where_.line) : where_.file + ": ";
  }
  if (!where_.node.empty()) message_ += fmt::format("node '{}': ", where_.node);
  message_ += cause_;
}

}  // namespace opcost
