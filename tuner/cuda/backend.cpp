#include "tuner/cuda/backend.hpp"

#include <algorithm>
#include <array>
#include <future>

#include <dlfcn.h>

#include "graph/error.hpp"
#include "tuner/cuda/bench.hpp"
#include "tuner/cuda/libraries.hpp"

namespace opcost {
namespace {

/// Raise this with any change that makes the same candidate measure differently.
constexpr int kMethodVersion = 3;

int attribute(cudaDeviceAttr name) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, 0));
  return value;
}

[[noreturn]] void unusable(const std::string& why) { throw Error(Exit::no_gpu, "no usable GPU: " + why); }

void require_gpu() {
  int supported = 0;
  cudaDriverGetVersion(&supported);
  if (supported == 0) unusable("no NVIDIA driver was found");
  if (supported < CUDART_VERSION / 1000 * 1000) {
    unusable(fmt::format("the NVIDIA driver supports CUDA {}, but CUDA {} is needed: upgrade the driver",
                         supported / 1000, CUDART_VERSION / 1000));
  }
  if (const cudaError_t status = cudaSetDevice(0); status != cudaSuccess)
    unusable(cudaGetErrorString(status));
}

/// NVML comes with the driver, and CUDA itself tells only which CUDA version the driver supports.
std::string driver_version() {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (nvml == nullptr) unusable("the driver's libnvidia-ml.so.1 was not found");
  const auto start = reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"));
  const auto read = reinterpret_cast<int (*)(char*, unsigned)>(dlsym(nvml, "nvmlSystemGetDriverVersion"));
  std::array<char, 80> version{};
  if (start() != 0 || read(version.data(), version.size()) != 0)
    unusable("NVML cannot read the driver's version");
  return version.data();
}

Environment read_environment() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0));
  // NVRTC's version, since it compiles our kernels and cuDNN's.
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return {.gpu = properties.name,
          .sm_count = properties.multiProcessorCount,
          .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
          .driver = driver_version(),
          .cuda = fmt::format("{}.{}", major, minor),
          .cudnn = cudnn_version(),
          .cublas = cublas_version(),
          .method = kMethodVersion};
}

/// Peak FLOPs that one multiprocessor does in a cycle.
double flops_per_cycle(int architecture, const std::string& dtype) {
  const std::map<int, double> data_centre_fp16 = {{80, 2048}, {90, 4096}, {100, 8192}, {103, 8192}};
  const double fp16 = data_centre_fp16.contains(architecture) ? data_centre_fp16.at(architecture) : 1024;
  if (dtype == "fp32") return architecture <= 80 ? 128 : 256;
  return dtype == "tf32" ? fp16 / 2 : fp16;
}

class CudaBackend : public GpuBackend {
 public:
  CudaBackend() {
    // Each of these loads libraries for up to a second, which is better done side by side, and before timing.
    auto environment = std::async(std::launch::async, read_environment);
    auto cublas = std::async(std::launch::async, start_cublas);
    auto rig = std::async(std::launch::async, [&] {
      return std::make_unique<Rig>(chip_.architecture, chip_.sm_count, attribute(cudaDevAttrL2CacheSize));
    });
    cudnn_ = start_cudnn();
    const auto library =
        cudnn_library(cudnn_, parse_key("conv fp16[1,8,8,8]nhwc fp16[8,8,3,3]nhwc -> fp16[1,8,6,6]nhwc"));
    if (!library || library->list(Reach::suggested).empty()) {
      unusable(
          fmt::format("cuDNN {} has no engines for this GPU, or parts of it are missing", cudnn_version()));
    }
    environment_ = environment.get();
    cublas_ = cublas.get();
    rig_ = rig.get();
  }

  [[nodiscard]] Environment environment() const override { return environment_; }
  Rig& rig() override { return *rig_; }
  [[nodiscard]] int64_t peak_bytes() const override { return rig_->peak_bytes; }

  [[nodiscard]] double floor_us(const Problem& problem) const override {
    // Causal attention need not work out the half that it masks.
    const double arithmetic_us = (problem.lead().number("causal") == 0 ? 1 : 0.5) * problem.flops() /
                                 (flops_per_cycle(chip_.architecture, problem.dtype_name()) *
                                  static_cast<double>(chip_.sm_count) * cycles_per_us_);
    return rig_->harness.launch_us() +
           std::max(arithmetic_us, static_cast<double>(problem.bytes()) / bytes_per_us_);
  }

  std::vector<std::shared_ptr<Library>> libraries(const Problem& problem) override {
    // cuBLASLt needs the calling thread to have a context.
    check(cudaSetDevice(0));
    const auto all_for = [this](const Problem& one) {
      // Ours come first: they are never hopeless, so they show how long the others are worth waiting for.
      std::vector found = own_libraries(chip_, one);
      found.insert(found.end(), {cudnn_library(cudnn_, one), recurrent_library(cudnn_, one),
                                 cublas_library(cublas_, one)});
      std::erase(found, nullptr);
      return found;
    };
    return with_stand_ins(all_for, problem);
  }

  std::unique_ptr<Bench> bench(const Problem& problem, Cache cache) override {
    return open_bench(*rig_, problem, cache);
  }

  RunReport execute(const Execution& execution, const std::vector<std::shared_ptr<Plan>>& plans) override {
    return execute_graph(*rig_, execution, plans);
  }

 private:
  Chip chip_ = chip_at_hand();
  double cycles_per_us_ = attribute(cudaDevAttrClockRate) / 1e3;
  /// Two transfers a cycle.
  double bytes_per_us_ =
      2 * (attribute(cudaDevAttrMemoryClockRate) / 1e3) * (attribute(cudaDevAttrGlobalMemoryBusWidth) / 8.0);
  Environment environment_;
  std::shared_ptr<Cudnn> cudnn_;
  std::shared_ptr<CublasLt> cublas_;
  std::unique_ptr<Rig> rig_;
};

}  // namespace

Chip chip_at_hand() {
  return {10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor),
          attribute(cudaDevAttrMultiProcessorCount), attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)};
}

std::unique_ptr<GpuBackend> start_cuda_backend() {
  require_gpu();
  return std::make_unique<CudaBackend>();
}

}  // namespace opcost
