#include "tests/cuda/kernel_cases.hpp"

#include <span>

#include <fmt/format.h>

#include "graph/alternatives/alternatives.hpp"
#include "graph/lowering.hpp"
#include "tests/support/models.hpp"
#include "tests/support/operators.hpp"
#include "tuner/kernels/kernel.hpp"

namespace opcost::test {

Names operators_with_neighbours() {
  return {"op: batch_norm, input: [32, 24, 20, 20], dtype: bf16",
          "op: softmax, input: [3, 50000], dim: 1",
          "op: max_pool, input: [8, 16, 30, 30], kernel_size: 3, stride: 2, dtype: fp16",
          "op: group_norm, input: [24, 64, 96, 96], num_groups: 8, dtype: bf16, layout: nchw",
          "op: layer_norm, input: [37, 3001], dtype: bf16",
          "op: cross_entropy, inputs: [[19, 20011], [19]], dtype: fp16"};
}

Names operators_with_variants() {
  return {
      "op: batch_norm, input: [16, 144, 28, 28], dtype: bf16",
      "op: conv, input: [4, 48, 14, 14], out_channels: 48, groups: 48, kernel_size: 3, padding: 1, dtype: "
      "bf16",
      "op: conv, input: [4, 24, 17, 16], out_channels: 24, groups: 24, kernel_size: 5, stride: 2, padding: "
      "2, dtype: fp16",
      "op: conv, input: [3, 10, 64], out_channels: 10, groups: 10, kernel_size: 3, stride: 2, dilation: 2",
      "op: conv, input: [7, 70, 14, 15], out_channels: 70, groups: 70, kernel_size: [3, 2], padding: 1",
      "op: conv, input: [2, 7, 9, 9], out_channels: 7, groups: 7, kernel_size: 7, padding: 3, dtype: bf16",
      "op: conv, input: [4, 96, 300], out_channels: 96, groups: 96, kernel_size: 31, padding: 15, dtype: "
      "fp16",
      "op: avg_pool, input: [4, 8, 32, 32], kernel_size: 2, dtype: bf16",
      "op: resize, input: [4, 8, 16, 16], scale_factor: 2, mode: linear, dtype: bf16",
      "op: pad, input: [4, 8, 16, 16], padding: 4, mode: reflect, dtype: bf16"};
}

std::vector<KeyedProblem> fused_problems() {
  std::vector<KeyedProblem> found;
  for (uint32_t seed = 0; seed < 16; ++seed) {
    const std::string nodes =
        seed % 3 == 0 ? random_sequence_model(seeded(seed)) : random_image_model(seeded(seed));
    const std::string settings =
        fmt::format("dtype: {}\nmode: {}\n", kNames<Precision>[seed / 2 % 4], kNames<Mode>[seed % 2]);
    Program program =
        lower(parse_model(settings + nodes, "m.yaml"), {seed % 5 == 0 ? Layout::nchw : Layout::nhwc});
    const size_t plain = program.problems.size();
    add_alternatives(program);
    for (const KeyedProblem& problem : std::span(program.problems).subspan(plain)) {
      if (!kernels_for(problem.problem).empty()) found.push_back(problem);
    }
  }
  return found;
}

}  // namespace opcost::test
