#include "graph/text.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <numeric>

#include <boost/crc.hpp>

#include "graph/error.hpp"

namespace opcost {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string fold(std::string_view text) {
  std::string folded;
  for (const unsigned char letter : text) {
    if (letter != '_' && letter != '-' && letter != ' ') folded += static_cast<char>(std::tolower(letter));
  }
  return folded;
}

Names split(std::string_view text, char separator) {
  Names parts;
  parts.reserve(std::ranges::count(text, separator) + 1);
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string unknown(std::string_view what, std::string_view name, const Names& choices) {
  constexpr size_t kLongestCompared = 80;
  constexpr size_t kMostListed = 24;
  name = name.substr(0, kLongestCompared);
  const std::string wanted = fold(name);
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(3, wanted.size() / 2 + 1);
  for (const std::string& choice : choices) {
    const std::string folded = fold(choice.substr(0, kLongestCompared));
    const bool abbreviates = wanted.size() > 2 && folded.starts_with(wanted);
    const size_t distance = std::min(edit_distance(wanted, folded), abbreviates ? 2 : SIZE_MAX);
    if (distance < least && distance < folded.size()) {
      least = distance;
      nearest = &choice;
    }
  }
  std::string message = fmt::format("unknown {} '{}'", what, name);
  if (nearest != nullptr) return fmt::format("{}; did you mean '{}'?", message, *nearest);
  if (choices.empty() || choices.size() > kMostListed) return message;
  return fmt::format("{}; expected one of: {}", message, fmt::join(choices, ", "));
}

size_t choose(std::string_view what, std::string_view name, const Names& choices, int line) {
  auto found = std::ranges::find(choices, name);
  if (found == choices.end()) found = std::ranges::find(choices, fold(name), fold);
  if (found == choices.end()) reject_at(line, "{}", unknown(what, name, choices));
  return found - choices.begin();
}

std::string fingerprint(std::string_view text) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:08x}", crc.checksum());
}

std::string read_file(const std::filesystem::path& path, uintmax_t limit_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  const auto admit = [&](uintmax_t bytes) {
    if (bytes > limit_bytes) reject("{} is over the limit of {} MiB", path.string(), limit_bytes >> 20);
    if (bytes > text.capacity()) text.reserve(bytes);
  };
  // A pipe has no size.
  if (std::error_code absent; is_regular_file(path, absent)) admit(file_size(path));
  std::vector<char> chunk(1 << 16);
  while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    admit(text.size() + file.gcount());
    text.append(chunk.data(), file.gcount());
  }
  if (!file.eof()) reject("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return text;
}

}  // namespace opcost
