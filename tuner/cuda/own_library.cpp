#include <future>
#include <mutex>

#include "tuner/cuda/libraries.hpp"
#include "tuner/cuda/module.hpp"

namespace opcost {
namespace {

using SharedModule = std::shared_future<std::shared_ptr<const Module>>;

void allow_all_shared_memory(const void* kernel) {
  int most = 0;
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             most - static_cast<int>(attributes.sharedSizeBytes)));
}

class OwnPlan : public Plan {
 public:
  OwnPlan(std::shared_ptr<const Module> module, const Grid& grid, std::vector<Role> roles, int64_t sm_count)
      : module_(std::move(module)),
        kernel_(module_->kernel("kernel")),
        roles_(std::move(roles)),
        grid_(grid) {
    if (!grid.is_cooperative()) return;
    int resident = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel_, static_cast<int>(grid.threads),
                                                        grid.shared_bytes));
    if (grid.blocks * grid.teamed > resident * sm_count) throw Refusal("its blocks cannot all run at once");
  }

  [[nodiscard]] int64_t workspace_bytes() const override { return grid_.workspace_bytes; }

  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    std::vector<void*> pointers(tensors.begin(), tensors.end());
    std::vector<void*> arguments;
    for (TensorId tensor = 0; tensor < pointers.size(); ++tensor) {
      if (roles_[tensor] != Role::internal) arguments.push_back(&pointers[tensor]);
    }
    arguments.push_back(&workspace);
    launch_kernel(kernel_, grid_, static_cast<cudaStream_t>(stream), arguments.data());
  }

 private:
  std::shared_ptr<const Module> module_;
  const void* kernel_;
  std::vector<Role> roles_;
  Grid grid_;
};

class OwnLibrary : public Library {
 public:
  OwnLibrary(const Chip& chip, std::shared_ptr<Kernel> kernel, std::vector<Role> roles)
      : chip_(chip), kernel_(std::move(kernel)), roles_(std::move(roles)) {}

  [[nodiscard]] std::string name() const override { return kernel_->name(); }

  std::vector<Candidate> list(Reach reach) override {
    return candidates(reach == Reach::suggested ? kernel_->suggested(chip_) : std::vector<Knobs>{});
  }

  std::vector<Candidate> neighbours(const Candidate& candidate) override {
    return candidates(kernel_->neighbours(candidate.algorithm.knobs, chip_));
  }

  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    if (kernel_->algorithm(algorithm.knobs).engine != algorithm.engine)
      throw Refusal("the kernel has changed since it was measured");
    return std::make_shared<OwnPlan>(module(algorithm).get(), kernel_->grid(algorithm.knobs, chip_), roles_,
                                     chip_.sm_count);
  }

 private:
  [[nodiscard]] std::vector<Candidate> candidates(const std::vector<Knobs>& variants) const {
    std::vector<Candidate> result;
    for (const Knobs& knobs : variants) result.push_back({kernel_->algorithm(knobs), BuildCost::light});
    return result;
  }

  /// Variants that differ only in their launch share one module, made by whoever waits first.
  SharedModule module(const Algorithm& algorithm) const {
    const std::scoped_lock lock(mutex_);
    auto& known = modules_[algorithm.engine];
    if (!known.valid()) {
      known = std::async(std::launch::deferred, [this, algorithm] {
        auto made = std::make_shared<const Module>(
            compile_cuda(kernel_->source(algorithm.knobs), chip_.architecture));
        allow_all_shared_memory(made->kernel("kernel"));
        return made;
      });
    }
    return known;
  }

  Chip chip_;
  std::shared_ptr<Kernel> kernel_;
  std::vector<Role> roles_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, SharedModule> modules_;
};

}  // namespace

std::vector<std::shared_ptr<Library>> own_libraries(const Chip& chip, const Problem& problem) {
  std::vector<std::shared_ptr<Library>> libraries;
  for (const auto& kernel : kernels_for(problem))
    libraries.push_back(std::make_shared<OwnLibrary>(chip, kernel, problem.roles));
  return libraries;
}

}  // namespace opcost
