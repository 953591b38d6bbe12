// Work that reaches each variant of our own kernels.
#pragma once

#include <vector>

#include "graph/program.hpp"

namespace opcost::test {

/// Operators whose kernels have neighbours that work in another way,
Names operators_with_neighbours();
/// and those whose suggested variants are all the ways.
Names operators_with_variants();
/// The alternatives of random models that a kernel of ours can do.
std::vector<KeyedProblem> fused_problems();

}  // namespace opcost::test
