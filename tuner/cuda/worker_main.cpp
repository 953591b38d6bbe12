#include "tuner/cuda/backend.hpp"
#include "tuner/worker.hpp"

int main() { opcost::serve(opcost::start_cuda_backend); }
