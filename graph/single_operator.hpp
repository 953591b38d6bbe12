#pragma once

#include <optional>

#include "graph/program.hpp"

namespace opcost {

/// Where a timed piece of work finds its data: still in the GPU's L2 cache where it fits, or in memory.
enum class Cache { warm, cold };
template <>
inline const Names kNames<Cache> = {"warm", "cold"};

/// One operator with its input shapes, as `op`, `query` and `tune --ops` spell it.
struct SingleOperator {
  Model model;
  std::optional<Pass> pass;  ///< None for every pass of its mode.
  std::optional<Cache> cache;
  bool accumulate = false;

  /// Its steps in that pass, once for each strategy that it may take.
  [[nodiscard]] std::vector<Program> programs() const;
};

/// `defaults` gives the type, mode and layout where the description leaves them out, and `pass` the pass.
SingleOperator read_single_operator(const Value& description, const Overrides& defaults = {},
                                    std::optional<Pass> pass = Pass::forward);

}  // namespace opcost
