#include "tuner/backend.hpp"

namespace opcost {
namespace {

class PlanWithStandIn : public Plan {
 public:
  PlanWithStandIn(std::shared_ptr<Plan> real, std::shared_ptr<Plan> twin)
      : real_(std::move(real)), twin_(std::move(twin)) {}

  [[nodiscard]] int64_t workspace_bytes() const override { return real_->workspace_bytes(); }
  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    real_->launch(tensors, workspace, stream);
  }
  void prepare(std::span<void* const> tensors, void* workspace, void* stream) const override {
    real_->prepare(tensors, workspace, stream);
  }
  [[nodiscard]] const Plan* stand_in() const override { return twin_.get(); }

 private:
  std::shared_ptr<Plan> real_;
  std::shared_ptr<Plan> twin_;
};

class LibraryWithStandIn : public Library {
 public:
  LibraryWithStandIn(std::shared_ptr<Library> real, std::shared_ptr<Library> twin)
      : real_(std::move(real)), twin_(std::move(twin)) {}

  [[nodiscard]] std::string name() const override { return real_->name(); }
  std::vector<Candidate> list(Reach reach) override { return real_->list(reach); }
  std::vector<Candidate> neighbours(const Candidate& candidate) override {
    return real_->neighbours(candidate);
  }
  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    return std::make_shared<PlanWithStandIn>(real_->build(algorithm), twin_->build(algorithm));
  }

 private:
  std::shared_ptr<Library> real_;
  std::shared_ptr<Library> twin_;
};

}  // namespace

std::vector<std::shared_ptr<Library>> with_stand_ins(const LibrarySource& source, const Problem& problem) {
  Problem plain = problem;
  if (plain.primitives[0].attributes.erase("dropout") == 0) return source(problem);
  const std::vector<std::shared_ptr<Library>> twins = source(plain);
  std::vector<std::shared_ptr<Library>> paired;
  for (const auto& real : source(problem)) {
    for (const auto& twin : twins) {
      if (twin->name() == real->name()) paired.push_back(std::make_shared<LibraryWithStandIn>(real, twin));
    }
  }
  return paired;
}

}  // namespace opcost
