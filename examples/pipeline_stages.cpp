// Cuts a model into pipeline stages, so that the slowest stage is as fast as it can be. It counts compute
// only, and not the tensors that cross a cut.
//
//   pipeline-stages bert_base 4 --gpu h100

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <print>
#include <string>
#include <vector>

#include <opcost.h>

namespace {

/// A forward step, with the later steps that belong to its nodes.
struct Layer {
  std::string name;
  double time_us = 0;
};

std::vector<Layer> layers_of(const opcost_cost& cost) {
  std::vector<Layer> layers;
  std::map<std::string, size_t> layer_of_node;
  size_t layer = 0;
  for (size_t i = 0; i < cost.step_count; ++i) {
    const opcost_step& step = cost.steps[i];
    const auto known = layer_of_node.find(step.nodes[0]);
    // A view has no forward step, so what its gradient costs stays with the step before.
    if (known != layer_of_node.end()) {
      layer = known->second;
    } else if (std::string(step.pass) == "forward" || layers.empty()) {
      layer = layers.size();
      layers.push_back({step.nodes[0]});
    }
    for (size_t node = 0; node < step.node_count; ++node) layer_of_node.emplace(step.nodes[node], layer);
    layers[layer].time_us += step.time_us;
  }
  return layers;
}

/// The first layer of each stage, and then the number of layers.
std::vector<size_t> best_cuts(const std::vector<Layer>& layers, size_t stages) {
  // With the first `end` layers in `stage` stages: the slowest one's time, and where the last one starts.
  std::vector slowest_us(stages + 1, std::vector<double>(layers.size() + 1, HUGE_VAL));
  std::vector last_start(stages + 1, std::vector<size_t>(layers.size() + 1));
  slowest_us[0][0] = 0;
  for (size_t stage = 1; stage <= stages; ++stage) {
    for (size_t end = 1; end <= layers.size(); ++end) {
      double last_us = 0;
      for (size_t start = end; start-- > 0 && last_us < slowest_us[stage][end];) {
        last_us += layers[start].time_us;
        const double time_us = std::max(last_us, slowest_us[stage - 1][start]);
        if (time_us >= slowest_us[stage][end]) continue;
        slowest_us[stage][end] = time_us;
        last_start[stage][end] = start;
      }
    }
  }
  std::vector<size_t> cuts(stages + 1, layers.size());
  for (size_t stage = stages; stage > 0; --stage) cuts[stage - 1] = last_start[stage][cuts[stage]];
  return cuts;
}

int fail(const char* message, int status) {
  std::println(stderr, "{}", message);
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  const size_t stages = argc < 3 ? 0 : std::strtoul(argv[2], nullptr, 10);
  if (stages == 0)
    return fail("usage: pipeline-stages MODEL STAGES [options of opcost query]", OPCOST_BAD_INPUT);

  opcost_db* db = nullptr;
  const opcost_cost* found = nullptr;
  opcost_status status = opcost_open(argv + 3, &db);
  if (status == OPCOST_OK) status = opcost_estimate(db, argv[1], nullptr, &found);
  const std::unique_ptr<const opcost_cost, decltype(&opcost_release)> cost(found, opcost_release);
  opcost_close(db);
  if (status != OPCOST_OK) return fail(opcost_last_error(), status);

  const std::vector<Layer> layers = layers_of(*cost);
  if (layers.size() < stages) return fail("it has fewer layers than stages", OPCOST_BAD_INPUT);
  const std::vector<size_t> cuts = best_cuts(layers, stages);
  std::println("{:.1f} us on one {}, {}", cost->time_us, cost->gpu,
               cost->source == OPCOST_MEASURED ? "measured" : "partly or wholly predicted");
  for (size_t stage = 0; stage < stages; ++stage) {
    double time_us = 0;
    for (size_t layer = cuts[stage]; layer < cuts[stage + 1]; ++layer) time_us += layers[layer].time_us;
    std::println("{:.1f} us in stage {}, from {}", time_us, stage, layers[cuts[stage]].name);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return EXIT_FAILURE;
}
