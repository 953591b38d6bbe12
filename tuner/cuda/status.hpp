// Turns each NVIDIA library's failure into a Refusal with its reason.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn_graph.h>
#include <nvrtc.h>

namespace opcost {

/// An error that outlasts the call is a Breakdown.
void check(cudaError_t status);
void check(cudnnStatus_t status);
void check(cublasStatus_t status);
void check(nvrtcResult status);

}  // namespace opcost
