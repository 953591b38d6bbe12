// What --dim and --input mean, for a model file of either kind.
#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "graph/error.hpp"
#include "graph/text.hpp"

namespace opcost {

/// A whole shape also sets the named sizes in it.
inline void imply_dim(std::map<std::string, int64_t>& dims, const std::string& name, int64_t size) {
  const int64_t set = dims.emplace(name, size).first->second;
  if (set != size) reject("--dim and --input make '{}' both {} and {}", name, set, size);
}

/// Rejects an option that sets a size or an input which the model lacks.
template <class Map>
void require_known(std::string_view option, std::string_view what, const Map& given, const Names& known) {
  for (const auto& entry : given) {
    if (!std::ranges::contains(known, entry.first))
      reject("{}: {}", option, unknown(what, entry.first, known));
  }
}

}  // namespace opcost
