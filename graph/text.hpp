#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcost {

using Names = std::vector<std::string>;

/// Lower case without separators, so that `BatchNorm` and `batch_norm` compare equal.
std::string fold(std::string_view text);

Names split(std::string_view text, char separator);

/// "unknown operator 'convv'; did you mean 'conv'?", or the choices where none is near.
std::string unknown(std::string_view what, std::string_view name, const Names& choices);

/// The position of `name` among `choices`, in any letter case. Rejects any other name.
size_t choose(std::string_view what, std::string_view name, const Names& choices, int line = 0);

/// Eight hex digits that are the same on every machine.
std::string fingerprint(std::string_view text);

std::string read_file(const std::filesystem::path& path, uintmax_t limit_bytes);

/// The number that is all of `text`.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// An enum gets its text form by specializing this, in the order of its values.
template <class Enum>
inline const Names kNames;

template <class Enum>
const std::string& name_of(Enum value) {
  return kNames<Enum>.at(static_cast<size_t>(value));
}

template <class Enum>
Enum parse_enum(std::string_view what, std::string_view name, int line = 0) {
  return static_cast<Enum>(choose(what, name, kNames<Enum>, line));
}

/// The `name` of every item.
template <class Items>
Names names_in(const Items& items) {
  Names names;
  for (const auto& item : items) names.emplace_back(item.name);
  return names;
}

/// The keys of a map.
template <class Map>
Names keys_of(const Map& map) {
  Names names;
  for (const auto& entry : map) names.emplace_back(entry.first);
  return names;
}

}  // namespace opcost
