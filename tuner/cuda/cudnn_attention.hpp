// Fused attention. Its engines match only the exact graphs that cuDNN's frontend builds.
#pragma once

#include <map>

#include "tuner/backend.hpp"
#include "tuner/cuda/cudnn_context.hpp"

namespace opcost {

/// The finalized operation graph, for listing engines. None if the frontend rules the problem out.
std::optional<Descriptor> attention_graph(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem);

std::shared_ptr<Plan> attention_plan(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem,
                                     int64_t engine, const std::map<cudnnBackendKnobType_t, int64_t>& knobs);

}  // namespace opcost
