#include "tuner/kernels/variant.hpp"

#include <algorithm>
#include <bit>

#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kLeastThreads = 64;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostUnroll = 8;
constexpr int64_t kMostBlocks = 8;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t power_of_two_from(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

int64_t default_across(const Space& space, int64_t threads, int64_t unroll) {
  const int64_t kept = space.steps(space.kept);
  // Threads that a short loop has no work for go to further kept positions.
  const int64_t least =
      threads / std::min(threads, power_of_two_from(ceil_div(space.steps(space.looped), unroll)));
  if (!space.inner_is_kept()) return least;
  // As wide as a cache line or two, while few threads fall off the last tile.
  int64_t across = space.reductions > 0 ? 8 : 32;
  while (4 * ceil_div(kept, across) * across > 5 * kept + 1) across /= 2;
  return std::max(least, across);
}

}  // namespace

Variant Variant::of(const Algorithm& algorithm) {
  const auto& knobs = algorithm.knobs;
  return {knobs.at("threads"), knobs.at("across"), knobs.at("unroll"), knobs.at("blocks")};
}

int64_t Variant::splits(const Space& space, int sm_count) const {
  const int64_t most = ceil_div(space.steps(space.looped), along() * unroll);
  if (blocks == 0) return space.reductions > 0 ? 1 : most;
  return std::clamp<int64_t>(blocks * sm_count / tiles(space), 1, most);
}

Algorithm algorithm_of(const Space& space, const Variant& variant) {
  return {std::string(kOwnLibrary),
          fingerprint(kernel_source(space, variant)),
          {{"threads", variant.threads},
           {"across", variant.across},
           {"unroll", variant.unroll},
           {"blocks", variant.blocks}}};
}

std::vector<Variant> suggested_variants(const Space& space, int sm_count) {
  const bool pools = is_pool(space.problem.primitives[0].kind());
  const int64_t threads = space.reductions > 0 ? 512 : 256;
  const int64_t unroll = pools ? 1 : (space.reductions > 0 || !space.kept.empty() ? 4 : 2);
  // These differ only in how they are launched, and so cost one compilation.
  std::vector<Variant> variants;
  for (const int64_t blocks : space.reductions > 0 ? Shape{0, 1, 2} : Shape{0, 4}) {
    const Variant variant{threads, default_across(space, threads, unroll), unroll, blocks};
    if (variants.empty() || variants.back().splits(space, sm_count) != variant.splits(space, sm_count))
      variants.push_back(variant);
  }
  return variants;
}

std::vector<Variant> neighbouring_variants(const Space& space, const Variant& variant) {
  const auto [threads, across, unroll, blocks] = variant;
  std::vector<Variant> variants = {
      {threads, across, unroll, blocks + 1},           {threads, across, unroll, blocks / 2},
      {threads, across, unroll * 2, blocks},           {threads, across, unroll / 2, blocks},
      {threads, across * 2, unroll, blocks},           {threads, across / 2, unroll, blocks},
      {threads * 2, across, unroll, (blocks + 1) / 2}, {threads / 2, across, unroll, blocks * 2},
  };
  std::erase_if(variants, [&](const Variant& other) {
    const bool idle = other.across > across && across >= space.steps(space.kept);
    return idle || other.threads < kLeastThreads || other.threads > kMostThreads || other.across < 1 ||
           other.across > other.threads || other.unroll < 1 || other.unroll > kMostUnroll ||
           other.blocks > kMostBlocks;
  });
  return variants;
}

std::optional<Tuning> if_current(const Problem& problem, std::optional<Tuning> tuning) {
  if (!tuning) return tuning;
  Tuning ours;
  std::ranges::copy_if(tuning->measurements, std::back_inserter(ours.measurements),
                       [](const Measurement& m) { return m.algorithm.starts_with(kOwnLibrary); });
  const Measurement* fastest = best_of(ours);
  if (fastest == nullptr) return tuning;
  const Algorithm stored = Algorithm::parse(fastest->algorithm);
  const std::optional<Space> space = space_of(problem);
  if (!space || algorithm_of(*space, Variant::of(stored)).engine != stored.engine) return std::nullopt;
  return tuning;
}

}  // namespace opcost
