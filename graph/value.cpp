#include "graph/value.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/error.hpp"

namespace opcost {
namespace {

/// Of a key that each item of a list has a copy of, or of a value in an error.
constexpr size_t kLongestQuoted = 80;

}  // namespace

Value Value::scalar(std::string text, std::string key, int line) {
  return {Form::scalar, std::move(text), line, std::move(key), nullptr};
}

Value Value::group(Form form, std::vector<Value> children, int line) {
  return {form, {}, line, {}, std::make_shared<const std::vector<Value>>(std::move(children))};
}

Value Value::named(const std::string& name) const& { return Value(*this).named(name); }

Value Value::named(const std::string& name) && {
  if (is_list()) {
    std::vector<Value> renamed;
    renamed.reserve(children->size());
    for (const Value& item : *children) renamed.push_back(item.named(name.substr(0, kLongestQuoted)));
    children = std::make_shared<const std::vector<Value>>(std::move(renamed));
  }
  key = name;
  return std::move(*this);
}

void Value::expected(std::string_view what) const {
  const Names descriptions = {"empty", fmt::format("'{:.{}}'", text, kLongestQuoted),
                              children && children->empty() ? "empty" : "a list", "a map"};
  reject_at(line, "{} must be {}, but is {}", key.empty() ? "the input" : fmt::format("'{}'", key), what,
            descriptions[static_cast<size_t>(form)]);
}

const std::string& Value::word() const {
  if (form != Form::scalar || text.empty()) expected("a name");
  return text;
}

int64_t Value::integer(int64_t least, int64_t most) const {
  const auto number = parse_number<double>(text);
  if (!number || *number != std::floor(*number)) expected("a whole number");
  // What `12.000` and the list `[4,096]` leave would else pass as another number.
  if (*number != 0 && (text.starts_with('0') || (*number < 1000 && text.ends_with(".000"))))
    expected("written without a thousands separator or leading zeros");
  if (*number < static_cast<double>(least)) expected(fmt::format("at least {}", least));
  if (*number > static_cast<double>(most)) expected(fmt::format("at most {}", most));
  return static_cast<int64_t>(*number);
}

double Value::real(double least, double most) const {
  const auto number = parse_number<double>(text);
  if (!number || !(*number >= least && *number <= most))
    expected(fmt::format("a number from {} to {}", least, most));
  return *number;
}

bool Value::boolean() const {
  static const Names spellings = {"false", "true", "no", "yes", "off", "on", "0", "1"};
  const auto found = std::ranges::find(spellings, fold(text));
  if (found == spellings.end() || text.starts_with('-')) expected("true or false");
  return (found - spellings.begin()) % 2 == 1;
}

Shape Value::shape() const {
  if (!is_list() || children->empty()) expected("a list of sizes, such as [64, 3, 224, 224]");
  Shape sizes;
  sizes.reserve(children->size());
  for (const Value& item : *children) sizes.push_back(item.integer(1));
  located({.line = line}, [&] { element_count(sizes); });
  return sizes;
}

const std::vector<Value>& Value::items() const {
  if (!is_list()) expected("a list");
  return *children;
}

const std::vector<Value>& Value::entries() const {
  if (!is_map()) expected("a map of keys and values");
  std::set<std::string_view> seen;
  for (const Value& entry : *children) {
    if (!seen.insert(entry.key).second) reject_at(entry.line, "repeated key '{}'", entry.key);
  }
  return *children;
}

std::span<const Value> Value::one_or_many() const { return is_list() ? *children : std::span(this, 1); }

const Value* Value::find(std::string_view name) const {
  if (!is_map()) expected("a map of keys and values");
  const auto found =
      std::ranges::find(*children, fold(name), [](const Value& entry) { return fold(entry.key); });
  return found == children->end() ? nullptr : &*found;
}

Fields::Fields(const Value& map, const Names& allowed) : map_(map) {
  static const Names inferred = {"inchannels", "infeatures", "inputsize", "numfeatures"};
  if (!map.is_map()) map.expected("a map of keys and values");
  names_.reserve(map.children->size());
  for (const Value& entry : *map.children) {
    const bool exact = std::ranges::find(allowed, entry.key) != allowed.end();
    if (!exact && std::ranges::contains(inferred, fold(entry.key)))
      reject_at(entry.line, "'{}' is inferred from the input, so leave it out", entry.key);
    const std::string& name = exact ? entry.key : allowed[choose("key", entry.key, allowed, entry.line)];
    if (find(name) != nullptr) reject_at(entry.line, "repeated key '{}'", name);
    names_.push_back(name);
  }
}

const Value* Fields::find(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  return found == names_.end() ? nullptr : &(*map_.children)[found - names_.begin()];
}

const Value& Fields::at(std::string_view name) const {
  const Value* value = find(name);
  if (value == nullptr) reject_at(map_.line, "'{}' is missing", name);
  return *value;
}

}  // namespace opcost
