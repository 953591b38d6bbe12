#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/tensor.hpp"

namespace opcost {

constexpr size_t kMaxNesting = 64;

/// What a user wrote, whether as YAML, JSON or command-line words: text, lists and maps, with line numbers.
/// Scalars stay text until someone asks for a type, so a quoted number reads like a plain one.
struct Value {
  enum class Form { empty, scalar, list, map };

  Form form = Form::empty;
  std::string text;
  int line = 0;
  std::string key;  ///< Its name in the map around it, which list items inherit. Errors quote it.
  std::shared_ptr<const std::vector<Value>> children;

  static Value scalar(std::string text, std::string key = {}, int line = 0);
  static Value group(Form form, std::vector<Value> children, int line = 0);
  /// This value under another name.
  [[nodiscard]] Value named(const std::string& name) const&;
  [[nodiscard]] Value named(const std::string& name) &&;

  [[nodiscard]] bool is_list() const { return form == Form::list; }
  [[nodiscard]] bool is_map() const { return form == Form::map; }

  // Each of these rejects a value of another form.
  [[nodiscard]] const std::string& word() const;
  [[nodiscard]] int64_t integer(int64_t least, int64_t most = kMaxElements) const;
  [[nodiscard]] double real(double least, double most) const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] const std::vector<Value>& items() const;
  /// Rejects a repeated key.
  [[nodiscard]] const std::vector<Value>& entries() const;
  /// A list's items, or a scalar as a list of one.
  [[nodiscard]] std::span<const Value> one_or_many() const;

  template <class Enum>
  [[nodiscard]] Enum choice() const {
    return parse_enum<Enum>(key, word(), line);
  }

  /// The entry with this key in any letter case, or null.
  [[nodiscard]] const Value* find(std::string_view name) const;
  [[noreturn]] void expected(std::string_view what) const;
};

/// A map's entries under their proper spelling. Rejects keys that are unknown or repeated.
class Fields {
 public:
  Fields(const Value& map, const Names& allowed);

  [[nodiscard]] const Value* find(std::string_view name) const;
  /// Rejects a map that lacks it.
  [[nodiscard]] const Value& at(std::string_view name) const;

  template <class Enum>
  [[nodiscard]] std::optional<Enum> choice(std::string_view name) const {
    const Value* value = find(name);
    return value == nullptr || value->form == Value::Form::empty ? std::nullopt
                                                                 : std::optional(value->choice<Enum>());
  }

 private:
  Value map_;
  Names names_;  ///< Of its entries, in order.
};

/// One YAML document, with aliases and merge keys applied.
Value parse_yaml(const std::string& text);
Value parse_json(std::string_view text);

}  // namespace opcost
