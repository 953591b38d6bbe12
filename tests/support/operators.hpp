#pragma once

#include <functional>
#include <string>

#include "graph/tensor.hpp"

namespace opcost::test {

/// From `least` to `most`, both included.
using Draw = std::function<int64_t(int64_t least, int64_t most)>;

Draw seeded(uint32_t seed);

/// The fields of every operator, valid and with odd sizes of up to about `size`.
Names odd_operators(int64_t size, const Draw& draw);

}  // namespace opcost::test
