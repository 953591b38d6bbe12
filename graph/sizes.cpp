#include "graph/sizes.hpp"

#include <algorithm>
#include <cctype>

#include "graph/error.hpp"

namespace opcost {
namespace {

constexpr size_t kMaxListValues = 1 << 16;

bool is_name_letter(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) != 0 || letter == '_' || byte >= 0x80;
}

/// Whole-number arithmetic with + - * / and brackets.
class Arithmetic {
 public:
  Arithmetic(std::string_view text, const Sizes& sizes) : text_(text), rest_(text), sizes_(sizes) {}

  int64_t evaluate() {
    const int64_t result = sum(0);
    if (!rest_.empty()) fail("is not a size: use whole numbers, names, + - * / and brackets");
    return result;
  }

 private:
  int64_t sum(size_t depth) {
    int64_t result = product(depth);
    while (true) {
      if (take('+')) {
        result = bounded(result + product(depth));
      } else if (take('-')) {
        result = bounded(result - product(depth));
      } else {
        return result;
      }
    }
  }

  int64_t product(size_t depth) {
    int64_t result = factor(depth);
    while (true) {
      if (take('*')) {
        if (__builtin_mul_overflow(result, factor(depth), &result)) result = INT64_MAX;
        result = bounded(result);
      } else if (take('/')) {
        const int64_t divisor = factor(depth);
        if (divisor == 0 || result % divisor != 0)
          fail(fmt::format("is not exact: {} / {}", result, divisor));
        result /= divisor;
      } else {
        return result;
      }
    }
  }

  int64_t factor(size_t depth) {
    if (depth > kMaxNesting) fail("is nested too deeply");
    if (take('-')) return -factor(depth + 1);
    if (take('(')) {
      const int64_t result = sum(depth + 1);
      if (!take(')')) fail("lacks a closing bracket; a list is written [1, 2]");
      return result;
    }
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    if (word.empty()) fail("lacks a number or name");
    rest_.remove_prefix(word.size());
    const auto number = parse_number<int64_t>(word);
    return bounded(number ? *number : sizes_.lookup(word));
  }

  bool take(char symbol) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  [[nodiscard]] int64_t bounded(int64_t number) const {
    if (number > kMaxElements || number < -kMaxElements) fail("is over the limit of 2^40");
    return number;
  }

  [[noreturn]] void fail(std::string_view why) const { reject("'{:.80}' {}", text_, why); }

  std::string_view text_;
  std::string_view rest_;
  const Sizes& sizes_;
};

}  // namespace

void Sizes::define(const std::string& name, Value value) {
  if (!std::ranges::all_of(name, is_name_letter) || parse_number<double>(name))
    reject("'{}' cannot name a size: use letters, digits and _", name);
  values_[name] = std::move(value);
}

const Value* Sizes::find(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return &found->second;
  return outer_ == nullptr ? nullptr : outer_->find(name);
}

Names Sizes::names() const {
  Names all = outer_ == nullptr ? Names{} : outer_->names();
  for (const auto& entry : values_) all.push_back(entry.first);
  return all;
}

int64_t Sizes::lookup(const std::string& name) const {
  const Value* value = find(name);
  if (value == nullptr) reject("{}", unknown("size", name, names()));
  return value->integer(-kMaxElements);
}

Value Sizes::substitute(const Value& value) const {
  if (value.is_list()) {
    std::vector<Value> items;
    size_t total = 0;
    for (const Value& item : value.items()) {
      items.push_back(substitute(item));
      // No attribute nests deeper, and the bound keeps parameters from doubling at each level of blocks.
      for (const Value& inner : items.back().one_or_many()) total += inner.is_list() ? kMaxListValues + 1 : 1;
      if (total > kMaxListValues)
        reject_at(value.line, "'{}' has over {} values or is nested too deeply", value.key, kMaxListValues);
    }
    Value list = Value::group(Value::Form::list, std::move(items), value.line);
    list.key = value.key;
    return list;
  }
  if (const Value* known = find(value.text)) {
    Value result = known->named(value.key);
    if (result.line == 0) result.line = value.line;
    return result;
  }
  if (parse_number<double>(value.text) || value.text.find_first_of("+-*/()") == std::string::npos)
    return value;
  const int64_t result =
      located({.line = value.line}, [&] { return Arithmetic(value.text, *this).evaluate(); });
  return Value::scalar(std::to_string(result), value.key, value.line);
}

Value Sizes::numbers(const Value& value, const Names& words) const {
  Value result = substitute(value);
  require_numbers(result, words);
  return result;
}

void Sizes::require_numbers(const Value& value, const Names& words) const {
  if (value.is_list()) {
    for (const Value& item : value.items()) require_numbers(item, words);
  } else if (!value.text.empty() && std::isalpha(static_cast<unsigned char>(value.text[0])) != 0 &&
             !std::ranges::contains(words, fold(value.text))) {
    Names choices = names();
    choices.append_range(words);
    reject_at(value.line, "'{}': {}", value.key,
              unknown(words.empty() ? "size" : "value", value.text, choices));
  }
}

}  // namespace opcost
