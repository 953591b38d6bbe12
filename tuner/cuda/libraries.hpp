// The sources of candidates. Each gives null for a problem that it has no way to express.
#pragma once

#include <memory>
#include <string>

#include <fmt/format.h>

#include "tuner/backend.hpp"
#include "tuner/kernels/kernel.hpp"

namespace opcost {

class Cudnn;
class CublasLt;

/// cuDNN and cuBLAS both give 9.19.0 as 91900.
inline std::string version_text(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

/// For the current GPU.
std::shared_ptr<Cudnn> start_cudnn();
/// For a GPU that is only described, in cuDNN's JSON. It lists engines and builds plans, but launches
/// nothing.
std::shared_ptr<Cudnn> describe_cudnn(const std::string& device_json, int architecture);
std::shared_ptr<Library> cudnn_library(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem);
std::shared_ptr<Library> recurrent_library(const std::shared_ptr<Cudnn>& cudnn, const Problem& problem);
std::string cudnn_version();

std::shared_ptr<CublasLt> start_cublas();
std::shared_ptr<Library> cublas_library(const std::shared_ptr<CublasLt>& cublas, const Problem& problem);
std::string cublas_version();

std::vector<std::shared_ptr<Library>> own_libraries(const Chip& chip, const Problem& problem);

}  // namespace opcost
