#include <set>
#include <sstream>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "graph/value_builder.hpp"

namespace opcost {
namespace {

/// Aliases count as often as they are used, or a few lines could stand for billions of values.
constexpr int64_t kMaxAliasedValues = 2'000'000;

/// Replaces `<<` by the entries it names, where the map lacks them.
Value merged(const Value& map) {
  std::vector<Value> entries;
  std::vector<Value> sources;
  for (const Value& entry : *map.children) (entry.key == "<<" ? sources : entries).push_back(entry);
  if (sources.empty()) return map;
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

class Handler : public YAML::EventHandler {
 public:
  [[nodiscard]] const Value& root() const { return builder_.root(); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.line = mark.line + 1}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    add(Value::scalar(text, {}, mark.line + 1), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) reject_at(mark.line + 1, "an alias refers to a value that contains it");
    count(found->second, mark.line + 1, 0);
    builder_.add(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Value::Form::list, mark, anchor);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Value::Form::map, mark, anchor);
  }

  void OnSequenceEnd() override { close(builder_.close()); }
  void OnMapEnd() override { close(merged(builder_.close())); }

 private:
  void open(Value::Form form, const YAML::Mark& mark, YAML::anchor_t anchor) {
    builder_.open(form, mark.line + 1);
    open_anchors_.push_back(anchor);
  }

  void close(Value value) {
    add(std::move(value), open_anchors_.back());
    open_anchors_.pop_back();
  }

  void add(Value value, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    builder_.add(std::move(value));
  }

  void count(const Value& value, int line, size_t depth) {
    if (++aliased_ > kMaxAliasedValues || depth > kMaxNesting) {
      reject_at(line, "aliases expand past the limit of {} values or {} levels", kMaxAliasedValues,
                kMaxNesting);
    }
    if (!value.children) return;
    for (const Value& child : *value.children) count(child, line, depth + 1);
  }

  ValueBuilder builder_;
  std::map<YAML::anchor_t, Value> anchors_;
  std::vector<YAML::anchor_t> open_anchors_;
  int64_t aliased_ = 0;
};

}  // namespace

Value parse_yaml(const std::string& text) {
  std::istringstream stream(text);
  try {
    YAML::Parser parser(stream);
    Handler first;
    parser.HandleNextDocument(first);
    // A closing `---` starts an empty document, which is harmless. The parser never gets past some stray
    // tokens, so only one more is read.
    Handler second;
    parser.HandleNextDocument(second);
    if (second.root().form != Value::Form::empty || parser) {
      reject_at(second.root().line, "the file goes on after its first YAML document");
    }
    return first.root();
  } catch (const YAML::Exception& error) {
    const bool indents_oddly =
        text.find("\n\t") != std::string::npos || text.find("\xC2\xA0") != std::string::npos;
    reject_at(error.mark.line + 1, "not valid YAML: {}{}", error.msg,
              indents_oddly ? "; indent with spaces, not tabs or non-breaking spaces" : "");
  }
}

}  // namespace opcost
