// A problem is timed alone, on data that is in L2 if it fits, and in bursts too short for the power limit to
// act. This turns such times into those of steps in a graph.
#pragma once

#include <vector>

#include "costdb/schedule.hpp"

namespace opcost {

/// Nine in ten such sums have been within this share of a real run.
constexpr double kGraphError = 0.037;

/// A large product, which draws the most power that a GPU's work does. It alone is timed under sustained
/// load.
const KeyedProblem& full_load();

/// The time of each step of a schedule without gaps, when it is run over and over.
std::vector<double> times_in_graph(const Schedule& schedule, const Cost& full_load_cost);

}  // namespace opcost
