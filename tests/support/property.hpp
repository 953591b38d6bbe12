#pragma once

#include <cstdlib>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "graph/tensor.hpp"

namespace opcost::test {

/// Checks a RapidCheck property on a fixed seed, unless RC_PARAMS gives another.
template <class Property>
void check_property(Property property) {
  setenv("RC_PARAMS", "seed=20270102 max_success=150", 0);
  EXPECT_TRUE(rc::check(property));
}

/// From `least` to `most`, both included.
inline int64_t draw(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

}  // namespace opcost::test
