// The example that rebuilds a stored plan with a cuDNN handle of its own.

#include "costdb/store.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/cuda/libraries.hpp"

namespace opcost::test {
namespace {

const std::string kExample = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "rebuild-plan";

TEST(RebuildPlan, BuildsEachStoredEngineForADescribedGpu) {
  const Sandbox sandbox;
  const std::filesystem::path profile = std::filesystem::absolute("tests/data/h100_cudnn_profile.json");
  const std::string key =
      "conv bf16[64,256,14,14]nhwc bf16[256,256,3,3]nhwc padding=1,1 -> bf16[64,256,14,14]nhwc";
  const auto library = cudnn_library(describe_cudnn(read_file(profile, 1 << 20), 90), parse_key(key));
  Store store = Store::open_or_create(sandbox.path("costs.db"));
  const auto rebuilt = [&](const std::string& version, const Algorithm& algorithm) {
    store.add({.gpu = "H100", .cudnn = version}, {.key = key, .measurements = {{algorithm.text(), "", 1}}});
    return sandbox.run(fmt::format("{} --device '{}'", kExample, profile.string()));
  };
  std::set<std::string> engines;
  for (const Candidate& candidate : library->list(Reach::suggested)) {
    const Algorithm& algorithm = candidate.algorithm;
    if (candidate.build_cost != BuildCost::precompiled || !engines.insert(algorithm.engine).second) continue;
    const Outcome outcome = rebuilt(cudnn_version(), algorithm);
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format("Built {} with {} bytes", algorithm.text(),
                                                   library->build(algorithm)->workspace_bytes())))
        << outcome.err;
  }
  ASSERT_GT(engines.size(), 1);
  EXPECT_THAT(rebuilt("9.0.0", {"cudnn", "0", {}}).err, HasSubstr("another version of cuDNN"));
}

TEST(RebuildPlan, RunsTheWinnerOnAGpu) {
  const Sandbox sandbox(Sandbox::Worker::real);
  const Outcome tuned = sandbox.run(
      "opcost op conv input=64,256,14,14 out_channels=256 kernel_size=3 padding=1 bias=false dtype=bf16 "
      "layout=nhwc mode=infer --effort quick");
  if (tuned.code == 3) GTEST_SKIP() << tuned.err;
  const Outcome outcome = sandbox.run(kExample);
  EXPECT_THAT(outcome.out, HasSubstr("its result is right")) << outcome.err;
}

}  // namespace
}  // namespace opcost::test
