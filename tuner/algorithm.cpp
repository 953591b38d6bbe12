#include "tuner/algorithm.hpp"

#include "graph/error.hpp"
#include "graph/text.hpp"

namespace opcost {

Algorithm Algorithm::parse(std::string_view text) {
  const Names words = split(text, ' ');
  const Names head = split(words.front(), ':');
  Algorithm algorithm{head.front(), head.back(), {}};
  for (size_t i = 1; i < words.size(); ++i) {
    const Names knob = split(words[i], '=');
    const auto value = parse_number<int64_t>(knob.back());
    if (!value) reject("'{}' is not an algorithm", text);
    algorithm.knobs[knob.front()] = *value;
  }
  return algorithm;
}

std::string Algorithm::text() const {
  std::string result = library + ":" + engine;
  for (const auto& [name, value] : knobs) result += fmt::format(" {}={}", name, value);
  return result;
}

Algorithm Algorithm::with(const std::string& knob, int64_t value) const {
  Algorithm changed = *this;
  changed.knobs[knob] = value;
  return changed;
}

}  // namespace opcost
