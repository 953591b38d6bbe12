// The real cuDNN and NVRTC, without a GPU: cuDNN is given the description of an H100.

#include "graph/alternatives/alternatives.hpp"
#include "tests/support/operators.hpp"
#include "tests/support/sandbox.hpp"
#include "tuner/cuda/cublas_epilogue.hpp"
#include "tuner/cuda/harness.hpp"
#include "tuner/cuda/libraries.hpp"

namespace opcost::test {
namespace {

constexpr Chip kH100{90, 132, 228 << 10};

std::shared_ptr<Library> on_h100(const Problem& problem) {
  static const auto cudnn =
      describe_cudnn(read_file("tests/data/h100_cudnn_profile.json", 1 << 20), kH100.architecture);
  return cudnn_library(cudnn, problem);
}

/// Runtime-compiled engines need the driver, so only the others are built here.
std::vector<Candidate> precompiled(Library& library, Reach reach) {
  std::vector<Candidate> candidates = library.list(reach);
  std::erase_if(candidates,
                [](const Candidate& candidate) { return candidate.build_cost != BuildCost::precompiled; });
  return candidates;
}

TEST(Cudnn, BuildsTheFirstPickOfEveryResNetConvolutionFromItsStoredText) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16}) {
    for (const Program& program :
         lower_each_way(load_model("models/resnet50.yaml", {.precision = precision}))) {
      for (const auto& [key, problem] : program.problems) {
        if (!is_conv(problem.primitives[0].kind())) continue;
        const auto library = on_h100(problem);
        std::vector<Candidate> candidates = precompiled(*library, Reach::suggested);
        // For true fp32 the heuristics may name nothing but TF32 engines.
        if (candidates.empty() && precision == Precision::fp32)
          candidates = precompiled(*library, Reach::rest);
        ASSERT_FALSE(candidates.empty()) << key;
        EXPECT_GE(library->build(Algorithm::parse(candidates[0].algorithm.text()))->workspace_bytes(), 0);
      }
    }
  }
}

TEST(Cudnn, ReachesEnginesAndKnobsThatTheHeuristicsLeaveOut) {
  const auto library = on_h100(
      parse_key("conv bf16[64,256,14,14]nhwc bf16[256,256,3,3]nhwc padding=1,1 -> bf16[64,256,14,14]nhwc"));
  std::set<std::string> engines;
  const std::vector<Candidate> suggested = precompiled(*library, Reach::suggested);
  for (const Candidate& candidate : suggested) engines.insert(candidate.algorithm.engine);
  const size_t suggested_engines = engines.size();
  for (const Candidate& candidate : precompiled(*library, Reach::rest)) {
    engines.insert(candidate.algorithm.engine);
    EXPECT_NO_THROW((void)library->build(candidate.algorithm)) << candidate.algorithm.text();
  }
  EXPECT_GT(engines.size(), suggested_engines + 5);

  const std::vector<Candidate> neighbours = library->neighbours(suggested[0]);
  EXPECT_GT(neighbours.size(), 5);
  for (const Candidate& candidate : neighbours)
    EXPECT_NO_THROW((void)library->build(candidate.algorithm)) << candidate.algorithm.text();
  EXPECT_THROW((void)library->build(Algorithm::parse("cudnn:9999")), Refusal);
}

TEST(Cudnn, UsesTensorCoresOnFp32DataOnlyForTf32) {
  const auto count_noted = [](const char* attribute, const char* note) {
    const auto library = on_h100(
        parse_key(fmt::format("conv fp32[8,64,14,14] fp32[64,64,3,3] {} -> fp32[8,64,12,12]", attribute)));
    int64_t count = 0;
    for (const Reach reach : {Reach::suggested, Reach::rest}) {
      for (const Candidate& candidate : library->list(reach))
        count += std::ranges::count(candidate.notes, note);
    }
    return count;
  };
  EXPECT_EQ(count_noted("", "tensor_core"), 0);
  EXPECT_GT(count_noted("tf32=1", "tensor_core"), 0);
  EXPECT_EQ(count_noted("tf32=1", "down_convert_inputs"), 0);
}

/// Its engines are all compiled at run time, so none can be listed without the driver.
TEST(Cudnn, TakesTheGraphOfAttentionInBothPasses) {
  for (const char* form : {"is_causal: false", "is_causal: true", "dropout: 0.1"}) {
    const Program program = single(fmt::format("op: attention, inputs: [{0}, {0}, {0}], dtype: bf16, {1}",
                                               "[2, 4, 128, 64]", form))
                                .programs()
                                .front();
    int graphs = 0;
    for (const auto& [key, problem] : program.problems)
      graphs += problem.lead().kind() == Kind::attention && on_h100(problem) ? 1 : 0;
    EXPECT_EQ(graphs, 2) << form;
  }
}

TEST(Operators, EachHaveACudnnGraphOrAKernelThatCompiles) {
  uint32_t seed = 0;
  for (const char* setting : {"dtype: bf16, layout: nhwc", "dtype: fp32, layout: nchw"}) {
    for (const std::string& fields : odd_operators(24, seeded(seed++))) {
      const Program program = single(fmt::format("{}, {}", fields, setting)).programs().back();
      for (const auto& [key, problem] : program.problems) {
        const auto kernels = kernels_for(problem);
        for (const auto& kernel : kernels)
          EXPECT_NO_THROW(compile_cuda(kernel->source(kernel->suggested(kH100).back()), 90)) << key;
        EXPECT_TRUE(!kernels.empty() || problem.is_tied() || on_h100(problem)) << key;
      }
    }
  }
}

TEST(FilterGradient, CompilesForDepthwiseFiltersInChannelsLastAndFitsTheChip) {
  const auto kernel_of = [](const std::string& fields) {
    const Program program =
        single(fmt::format("op: conv, out_channels: 72, groups: 72, bias: false, pass: backward_weights, {}",
                           fields))
            .programs()
            .front();
    return filter_gradient_kernel(program.problems[program.steps.back().problem].problem);
  };
  for (const std::string fields : {"input: [9, 72, 30, 31], kernel_size: 7, dtype: bf16",
                                   "input: [9, 72, 30, 31], kernel_size: [3, 2], stride: 4",
                                   "input: [9, 72, 300], kernel_size: 31, dtype: fp16"}) {
    const auto kernel = kernel_of(fields + ", layout: nhwc");
    ASSERT_NE(kernel, nullptr) << fields;
    const Knobs knobs = kernel->suggested(kH100).front();
    EXPECT_TRUE(kernel->accepts(knobs));
    EXPECT_FALSE(compile_cuda(kernel->source(knobs), 90).empty());
    const Grid grid = kernel->grid(knobs, kH100);
    EXPECT_LE(grid.blocks * grid.teamed, kH100.sm_count);
    EXPECT_LE(grid.shared_bytes, kH100.shared_bytes);
  }
  EXPECT_EQ(kernel_of("input: [9, 72, 30, 31], kernel_size: 3, layout: nchw"), nullptr);
  EXPECT_EQ(kernel_of("input: [9, 72, 30, 31], kernel_size: 3, dilation: 2, layout: nhwc"), nullptr);
}

TEST(Alternatives, OfTheZooEachHaveALibraryOrAKernelThatCompiles) {
  std::set<std::string> outlines;
  for (const auto& file : std::filesystem::directory_iterator("models")) {
    if (file.path().extension() != ".yaml") continue;
    for (const Mode mode : {Mode::train, Mode::infer}) {
      Program program = lower(load_model(file.path(), {.mode = mode}), {Layout::nhwc});
      const size_t plain = program.problems.size();
      add_alternatives(program);
      for (const auto& [key, problem] : std::span(program.problems).subspan(plain)) {
        std::string outline;
        for (const Primitive& primitive : problem.primitives) outline += primitive.info->name;
        const auto kernels = kernels_for(problem);
        EXPECT_TRUE(!kernels.empty() || epilogue_of(problem) || on_h100(problem)) << key;
        if (kernels.empty() || !outlines.insert(outline).second) continue;
        EXPECT_NO_THROW(compile_cuda(kernels[0]->source(kernels[0]->suggested(kH100).back()), 90)) << key;
      }
    }
  }
}

TEST(Cudnn, BuildsTheFusedConvolutionAndGradientsThatAddIntoTheirOutput) {
  for (const char* fields :
       {"fused_conv_stats, mode: infer", "conv, bias: false, accumulate: true, pass: backward"}) {
    const Program program =
        single(
            fmt::format(
                "op: {}, input: [1, 8, 16, 16], out_channels: 32, kernel_size: 3, dtype: fp16, layout: nhwc",
                fields))
            .programs()
            .front();
    for (const Step& step : program.steps) {
      const Problem& problem = program.problems[step.problem].problem;
      EXPECT_GT(problem.primitives.size(), 1);
      const auto library = on_h100(problem);
      EXPECT_NO_THROW((void)library->build(precompiled(*library, Reach::suggested).at(0).algorithm));
    }
  }
}

TEST(Harness, CompilesForOldAndNewGpus) {
  for (const int architecture : {75, 90, 120})
    EXPECT_FALSE(compile_cuda(Harness::source(), architecture).empty());
}

TEST(Worker, LoadsTheCudnnThatItIsGivenBeforeThatOfItsBuild) {
  const Sandbox sandbox(Sandbox::Worker::real);
  const Outcome outcome =
      sandbox.run("mkdir other && touch other/libcudnn.so.9 && opcost tune small.yaml --cudnn other");
  EXPECT_EQ(outcome.code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("a CUDA library is missing"));
}

TEST(Worker, LoadsNoLibraryFromTheWorkingDirectory) {
  const Outcome outcome =
      Sandbox(Sandbox::Worker::real).run("touch libm.so.6 && CUDA_VISIBLE_DEVICES= opcost tune small.yaml");
  EXPECT_THAT(outcome.err, HasSubstr("no usable GPU: "));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("libm.so.6")));
}

TEST(Worker, SaysWhyThereIsNoGpu) {
  const Outcome outcome = Sandbox(Sandbox::Worker::real).run("CUDA_VISIBLE_DEVICES= opcost tune small.yaml");
  EXPECT_EQ(outcome.code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("no usable GPU: "));
}

}  // namespace
}  // namespace opcost::test
