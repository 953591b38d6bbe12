#include <algorithm>
#include <set>

#include <yaml.h>

#include "graph/value_builder.hpp"
#include "graph/yaml.hpp"

namespace opcost {
namespace {

int line_of(const yaml_mark_t& mark) { return static_cast<int>(mark.line) + 1; }

std::string text_of(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

/// libyaml's events, one at a time. It looks at most a kilobyte ahead, so a limit is met where it is passed.
class Events {
 public:
  explicit Events(std::string_view text) : text_(text) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()), text.size());
  }
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  /// Valid until the next call. Null at the end.
  const yaml_event_t* next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) fail();
    return event_.type == YAML_STREAM_END_EVENT ? nullptr : &event_;
  }

 private:
  [[noreturn]] void fail() const {
    if (parser_.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
    if (parser_.error == YAML_READER_ERROR) {
      reject_at(1 + static_cast<int>(std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')),
                "this is not UTF-8 text ({}): save it as that", parser_.problem);
    }
    const std::string context = parser_.context == nullptr ? ""
                                                           : fmt::format(" {} from line {}", parser_.context,
                                                                         line_of(parser_.context_mark));
    const bool indents_oddly = text_.contains("\n\t") || text_.contains("\xC2\xA0");
    reject_at(line_of(parser_.problem_mark), "not valid YAML: {}{}{}", parser_.problem, context,
              indents_oddly ? "; indent with spaces, not tabs or non-breaking spaces" : "");
  }

  std::string_view text_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

/// Replaces `<<` by the entries it names, where the map lacks them.
Value merged(Value map) {
  if (!std::ranges::contains(*map.children, "<<", &Value::key)) return map;
  std::vector<Value> entries;
  std::vector<Value> sources;
  for (const Value& entry : *map.children) (entry.key == "<<" ? sources : entries).push_back(entry);
  std::set<std::string> present;
  for (const Value& entry : entries) present.insert(entry.key);
  for (const Value& merge : sources) {
    for (const Value& source : merge.one_or_many()) {
      for (const Value& entry : source.entries()) {
        if (present.insert(entry.key).second) entries.push_back(entry);
      }
    }
  }
  return Value::group(Value::Form::map, std::move(entries), map.line);
}

class Document {
 public:
  [[nodiscard]] const Value& root() const { return builder_.root(); }

  void take(const yaml_event_t& event, int line) {
    switch (event.type) {
      case YAML_DOCUMENT_START_EVENT:
        return anchors_.clear();
      case YAML_SCALAR_EVENT:
        return add_scalar(event, line);
      case YAML_ALIAS_EVENT:
        return add_alias(text_of(event.data.alias.anchor));
      case YAML_SEQUENCE_START_EVENT:
        return open(Value::Form::list, line, text_of(event.data.sequence_start.anchor));
      case YAML_MAPPING_START_EVENT:
        return open(Value::Form::map, line, text_of(event.data.mapping_start.anchor));
      case YAML_SEQUENCE_END_EVENT:
        return close(builder_.close());
      case YAML_MAPPING_END_EVENT:
        return close(merged(builder_.close()));
      default:
        return;
    }
  }

 private:
  void add_scalar(const yaml_event_t& event, int line) {
    const auto& scalar = event.data.scalar;
    Value value = Value::scalar({reinterpret_cast<const char*>(scalar.value), scalar.length}, {}, line);
    if (scalar.plain_implicit != 0 && is_yaml_null(value.text)) value = {.line = line};
    add(std::move(value), text_of(scalar.anchor));
  }

  void add_alias(const std::string& anchor) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      reject("the alias *{} needs an anchor &{} on a value that ends before it", anchor, anchor);
    builder_.add_alias(found->second);
  }

  void open(Value::Form form, int line, std::string anchor) {
    builder_.open(form, line);
    open_anchors_.push_back(std::move(anchor));
  }

  void close(Value value) {
    const std::string anchor = std::move(open_anchors_.back());
    open_anchors_.pop_back();
    add(std::move(value), anchor);
  }

  void add(Value value, const std::string& anchor) {
    if (!anchor.empty()) anchors_[anchor] = value;
    // A spare `---` starts an empty document, which is harmless.
    if (open_anchors_.empty() && value.form == Value::Form::empty) return;
    if (open_anchors_.empty() && root().form != Value::Form::empty)
      reject_at(value.line, "the file goes on after its first YAML document");
    builder_.add(std::move(value));
  }

  ValueBuilder builder_;
  std::map<std::string, Value> anchors_;
  Names open_anchors_;
};

}  // namespace

Value parse_yaml(const std::string& text) {
  Events events(text);
  Document document;
  while (const yaml_event_t* event = events.next()) {
    const int line = line_of(event->start_mark);
    located({.line = line}, [&] { document.take(*event, line); });
  }
  return document.root();
}

}  // namespace opcost
