#include <future>
#include <mutex>

#include "tuner/cuda/libraries.hpp"
#include "tuner/cuda/module.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

class OwnPlan : public Plan {
 public:
  OwnPlan(const std::string& code, const Space& space, const Variant& variant, int sm_count)
      : module_(code), kernel_(module_.kernel("kernel")), roles_(space.problem.roles) {
    const int64_t splits = variant.splits(space, sm_count);
    grid_ = {variant.tiles(space) * splits, variant.threads, space.reductions > 0 && splits > 1};
    if (!grid_.cooperative) return;
    workspace_bytes_ = space.reductions * grid_.blocks * variant.across * space.lanes * size_of(DType::fp32);
    int resident = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel_, static_cast<int>(variant.threads),
                                                        0));
    if (grid_.blocks > int64_t{resident} * sm_count) throw Refusal("its blocks cannot all run at once");
  }

  [[nodiscard]] int64_t workspace_bytes() const override { return workspace_bytes_; }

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
  Module module_;
  const void* kernel_;
  std::vector<Role> roles_;
  Grid grid_;
  int64_t workspace_bytes_ = 0;
};

class OwnLibrary : public Library {
 public:
  OwnLibrary(int architecture, int sm_count, Space space)
      : architecture_(architecture), sm_count_(sm_count), space_(std::move(space)) {}

  [[nodiscard]] std::string name() const override { return std::string(kOwnLibrary); }

  std::vector<Candidate> list(Reach reach) override {
    return candidates(reach == Reach::suggested ? suggested_variants(space_, sm_count_)
                                                : std::vector<Variant>{});
  }

  std::vector<Candidate> neighbours(const Candidate& candidate) override {
    return candidates(neighbouring_variants(space_, Variant::of(candidate.algorithm)));
  }

  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    const Variant variant = Variant::of(algorithm);
    if (algorithm_of(space_, variant).engine != algorithm.engine)
      throw Refusal("the kernel has changed since it was measured");
    return std::make_shared<OwnPlan>(code(algorithm.engine, variant).get(), space_, variant, sm_count_);
  }

 private:
  [[nodiscard]] std::vector<Candidate> candidates(const std::vector<Variant>& variants) const {
    std::vector<Candidate> result;
    for (const Variant& variant : variants)
      result.push_back({algorithm_of(space_, variant), BuildCost::light});
    return result;
  }

  /// Variants that differ only in their launch share one compilation, done by whoever waits first.
  std::shared_future<std::string> code(const std::string& hash, const Variant& variant) const {
    const std::lock_guard lock(mutex_);
    auto& known = code_[hash];
    if (!known.valid()) {
      known = std::async(std::launch::deferred, [this, variant] {
        return compile_cuda(kernel_source(space_, variant), architecture_);
      });
    }
    return known;
  }

  int architecture_;
  int sm_count_;
  Space space_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_future<std::string>> code_;
};

}  // namespace

std::shared_ptr<Library> own_library(int architecture, int sm_count, const Problem& problem) {
  std::optional<Space> space = space_of(problem);
  return space ? std::make_shared<OwnLibrary>(architecture, sm_count, std::move(*space)) : nullptr;
}

}  // namespace opcost
