#include "graph/blocks.hpp"

#include <algorithm>
#include <set>

namespace opcost {
namespace {

constexpr size_t kMaxBlockNames = 1024;
/// What a use of a block or of an operator may say besides its parameters or attributes.
const Names kEntryKeys = {"name", "inputs", "repeat"};

/// A block's `params`, `inputs` or `outputs`.
std::vector<Value> declared(const Fields& fields, std::string_view key, std::vector<Value> fallback = {}) {
  const Value* list = fields.find(key);
  if (list == nullptr) return fallback;
  const std::span items = list->one_or_many();
  if (items.size() > kMaxBlockNames)
    reject_at(list->line, "'{}' is over the limit of {} names", key, kMaxBlockNames);
  return {std::from_range, items};
}

Names words_of(const std::vector<Value>& items) {
  Names words;
  for (const Value& item : items) words.push_back(item.word());
  return words;
}

/// The name of each entry: its own, or its operator or block with the first free number.
std::vector<Value> entry_names(const std::vector<Value>& entries) {
  std::vector<Value> names(entries.size());
  std::set<std::string_view> taken;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Value* name = entries[i].find("name");
    if (name == nullptr) continue;
    names[i] = *name;
    taken.insert(name->word());
  }
  std::map<std::string, int> counts;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Value* op = entries[i].find("op");
    const Value* block = entries[i].find("block");
    if ((op == nullptr) == (block == nullptr))
      reject_at(entries[i].line, "a node needs either 'op' or 'block'");
    if (!names[i].text.empty()) continue;
    const std::string kind = op == nullptr ? block->word() : operator_named(*op).name;
    do {
      names[i] = Value::scalar(fmt::format("{}_{}", kind, counts[kind]++), "name", entries[i].line);
    } while (taken.contains(names[i].text));
  }
  return names;
}

/// Walks the entries as the reader will, but through one copy of each, which counts for all of them.
class Counter {
 public:
  Counter(Blocks& blocks, const Sizes& dims, size_t inputs) : blocks_(blocks), dims_(dims) {
    nodes_.spend(static_cast<double>(inputs));
  }

  void count_list(const Value& list, const std::string& prefix, const Sizes& sizes, double times) {
    for (const Entry& entry : blocks_.entries_of(list, prefix)) {
      located({.line = entry.written->line, .node = prefix + entry.name.text},
              [&] { count_entry(entry, prefix, sizes, times); });
    }
  }

 private:
  void count_entry(const Entry& entry, const std::string& prefix, const Sizes& sizes, double times) {
    const auto copies = static_cast<double>(entry.copies(sizes));
    // Without a copy it is still read.
    times *= std::max(1.0, copies);
    if (entry.op != nullptr && copies > 0) nodes_.spend(times);
    expansion_.add(*entry.written, times, sizes);
    expansion_.add_text(prefix, times);
    if (entry.block == nullptr) return;
    const Block& block = *entry.block;
    for (const std::vector<Value>* ports : {&block.inputs, &block.outputs}) {
      for (const Value& port : *ports) expansion_.add(port, times);
    }
    if (copies == 0) return;
    if (std::ranges::contains(path_, &block)) reject("block '{}' contains itself", block.name);
    if (path_.size() >= kMaxNesting) reject("blocks nest past the limit of {} levels", kMaxNesting);
    path_.push_back(&block);
    count_list(block.fields.at("nodes"), prefix + entry.name_of_copy(0) + ".",
               entry.sizes_inside(sizes, dims_), times);
    path_.pop_back();
  }

  Blocks& blocks_;
  const Sizes& dims_;
  std::vector<const Block*> path_;
  Budget nodes_{kMaxNodes, "nodes"};
  Expansion expansion_{16 * kMaxNodes};
};

}  // namespace

Block::Block(const Value& definition)
    : name(definition.key),
      fields(definition, {"params", "inputs", "outputs", "nodes"}),
      params(words_of(declared(fields, "params"))),
      inputs(declared(fields, "inputs", {Value::scalar("input")})),
      outputs(declared(fields, "outputs")),
      output_names(words_of(outputs)) {
  std::set<std::string_view> seen;
  for (const std::string& param : params) {
    if (std::ranges::contains(kEntryKeys, fold(param)) || param == "block" || !seen.insert(param).second)
      reject_at(definition.line, "'{}' cannot name a block's parameter: it is taken", param);
  }
}

Fields Entry::fields() const {
  Names keys = kEntryKeys;
  if (op != nullptr) {
    if (op->has_weight) keys.emplace_back("weight");
    return {*written, node_keys(*op, keys)};
  }
  keys.emplace_back("block");
  keys.append_range(block->params);
  return {*written, keys};
}

int64_t Entry::copies(const Sizes& sizes) const {
  return repeat == nullptr ? 1 : sizes.numbers(*repeat).integer(0, kMaxNodes);
}

std::string Entry::name_of_copy(int64_t copy) const {
  return repeat == nullptr ? name.text : fmt::format("{}.{}", name.text, copy);
}

Sizes Entry::sizes_inside(const Sizes& around, const Sizes& dims) const {
  Sizes sizes(&dims);
  for (size_t i = 0; i < arguments.size(); ++i)
    sizes.define(block->params[i], around.substitute(arguments[i]));
  return sizes;
}

Blocks::Blocks(const Value* definitions) {
  if (definitions == nullptr) return;
  for (const Value& block : definitions->entries()) blocks_.emplace(block.key, block);
}

Entry Blocks::read_entry(const Value& written, Value name) const {
  Entry entry{.written = &written,
              .name = std::move(name),
              .inputs = written.find("inputs"),
              .repeat = written.find("repeat")};
  if (const Value* op = written.find("op")) {
    entry.op = &operator_named(*op);
    return entry;
  }
  const Value& block = *written.find("block");
  const auto found = blocks_.find(block.word());
  if (found == blocks_.end()) reject_at(block.line, "{}", unknown("block", block.text, keys_of(blocks_)));
  entry.block = &found->second;
  const Fields fields = entry.fields();
  for (const std::string& param : entry.block->params) entry.arguments.push_back(fields.at(param));
  return entry;
}

const std::vector<Entry>& Blocks::entries_of(const Value& list, const std::string& prefix) {
  const std::vector<Value>& items = list.items();
  if (items.empty()) list.expected("a list with at least one node");
  if (items.size() > kMaxNodes) reject_at(list.line, "the list is over the limit of {} nodes", kMaxNodes);
  std::vector<Entry>& entries = lists_[&items];
  if (!entries.empty()) return entries;
  for (const Value& name : entry_names(items)) {
    const Value& written = items[entries.size()];
    entries.push_back(located({.line = written.line, .node = prefix + name.text},
                              [&] { return read_entry(written, name); }));
  }
  return entries;
}

void Blocks::check_expansion(const Value& nodes, const Sizes& dims, size_t inputs) {
  Counter(*this, dims, inputs).count_list(nodes, "", dims, 1);
}

}  // namespace opcost
