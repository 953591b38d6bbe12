#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace opcost {

using Knobs = std::map<std::string, int64_t>;

/// One way to run a problem. Its text, `cudnn:28 stages=4 tile_size=2`, is what the database keeps.
struct Algorithm {
  std::string library;
  std::string engine;
  Knobs knobs;

  static Algorithm parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Algorithm with(const std::string& knob, int64_t value) const;
};

}  // namespace opcost
