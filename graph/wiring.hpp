#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/model.hpp"

namespace opcost {

/// Connects the names in a model file to node outputs. A name may be used before it is defined, so each
/// use is a wire that is followed only when the whole file has been read.
class Wiring {
 public:
  using Wire = size_t;
  using Wires = std::vector<Wire>;
  using Scope = size_t;

  Scope add_scope();
  /// Gives a name to some wires: the outputs of a node or block, or one input.
  void define(Scope scope, const Value& name, const Wires& wires, const Names& output_names = {});

  Wire to_edge(Edge edge);
  /// For `name`, `name.0` or `name.output_name`.
  Wire to_name(Scope scope, const Value& name);

  Edge follow(Wire start);

 private:
  struct Definition {
    Wires wires;
    Names output_names;
  };
  struct Link {
    std::optional<Edge> edge;
    Scope scope = 0;
    std::string name;
    int line = 0;
  };

  [[nodiscard]] Wire look_up(const Link& link) const;

  std::deque<std::map<std::string, Definition>> scopes_;
  std::deque<Link> links_;
};

}  // namespace opcost
