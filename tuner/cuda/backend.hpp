#pragma once

#include <memory>

#include "tuner/backend.hpp"

namespace opcost {

/// On the first GPU that CUDA shows. Throws an Error with the reason where there is none to use.
std::unique_ptr<Backend> start_cuda_backend();

}  // namespace opcost
