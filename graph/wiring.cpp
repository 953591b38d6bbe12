#include "graph/wiring.hpp"

#include "graph/error.hpp"

namespace opcost {

Wiring::Scope Wiring::add_scope() {
  scopes_.emplace_back();
  return scopes_.size() - 1;
}

void Wiring::define(Scope scope, const Value& name, const Wires& wires, const Names& output_names) {
  if (!scopes_[scope].emplace(name.word(), Definition{wires, output_names}).second) {
    reject_at(name.line, "the name '{}' is used twice", name.text);
  }
}

Wiring::Wire Wiring::to_edge(Edge edge) {
  links_.push_back({.edge = edge});
  return links_.size() - 1;
}

Wiring::Wire Wiring::to_name(Scope scope, const Value& name) {
  links_.push_back({std::nullopt, scope, name.word(), name.line});
  return links_.size() - 1;
}

Wiring::Wire Wiring::look_up(const Link& link) const {
  const auto& names = scopes_[link.scope];
  if (const auto whole = names.find(link.name); whole != names.end()) return whole->second.wires.front();
  const size_t dot = link.name.rfind('.');
  const auto found = names.find(link.name.substr(0, dot));
  if (found == names.end()) reject_at(link.line, "{}", unknown("node", link.name, keys_of(names)));

  const Definition& definition = found->second;
  const std::string output = link.name.substr(dot + 1);
  const auto number = parse_number<size_t>(output);
  const size_t index = number ? *number : choose("output", output, definition.output_names, link.line);
  if (index >= definition.wires.size()) {
    reject_at(link.line, "there is no '{}': outputs count from 0, and '{}' has {}", link.name, found->first,
              definition.wires.size());
  }
  return definition.wires[index];
}

Edge Wiring::follow(Wire start) {
  Wires path = {start};
  while (!links_[path.back()].edge) {
    const Link& link = links_[path.back()];
    if (path.size() > links_.size()) reject_at(link.line, "a cycle: '{}' leads back to itself", link.name);
    path.push_back(look_up(link));
  }
  const Edge edge = *links_[path.back()].edge;
  for (const Wire wire : path) links_[wire].edge = edge;
  return edge;
}

}  // namespace opcost
