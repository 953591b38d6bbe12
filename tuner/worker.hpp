#pragma once

#include <functional>
#include <memory>

#include "tuner/search.hpp"

namespace opcost {

/// A worker's main function: answers the requests on kWorkerSocket until that closes.
[[noreturn]] void serve(const std::function<std::unique_ptr<Backend>()>& start, Patience patience = {});

}  // namespace opcost
