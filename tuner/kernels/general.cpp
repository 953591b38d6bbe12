// The kernel for pointwise work, reductions and gathers: its knobs and its launch. space.hpp says how it
// works.

#include <algorithm>
#include <bit>

#include "tuner/kernels/kernel.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kLeastThreads = 64;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostUnroll = 16;
constexpr int64_t kMostBlocks = 8;
constexpr int64_t kLongLoop = 8192;

Variant variant_of(const Knobs& knobs) {
  return {knobs.at("threads"), knobs.at("across"), knobs.at("unroll"), knobs.at("blocks")};
}

std::vector<Knobs> knobs_of(const std::vector<Variant>& variants) {
  std::vector<Knobs> all;
  for (const Variant& v : variants)
    all.push_back({{"threads", v.threads}, {"across", v.across}, {"unroll", v.unroll}, {"blocks", v.blocks}});
  return all;
}

class GeneralKernel : public Kernel {
 public:
  explicit GeneralKernel(Space space)
      : space_(std::move(space)), kept_(space_.steps(space_.kept)), looped_(space_.steps(space_.looped)) {}

  [[nodiscard]] std::string name() const override { return "opcost"; }
  [[nodiscard]] std::string source(const Knobs& knobs) const override {
    return general_source(space_, variant_of(knobs));
  }

  [[nodiscard]] std::vector<Knobs> suggested(int sm_count) const override {
    const bool reduces = space_.reductions > 0;
    // Narrow loads need more of them in flight.
    const int64_t unroll =
        (reduces || !space_.kept.empty() ? 4 : 2) * (2 * space_.lanes < widest_lanes(space_.problem) ? 2 : 1);
    std::vector<Variant> variants;
    // Those that differ only in how they are launched cost one compilation.
    for (const int64_t blocks : reduces ? Shape{0, 1, 2} : Shape{0, 4}) {
      const Variant variant =
          fitted(reduces ? 512 : 256, space_.gathers && space_.kept.empty() ? 1 : unroll, blocks);
      if (variants.empty() || splits(variants.back(), sm_count) != splits(variant, sm_count))
        variants.push_back(variant);
    }
    // With tiles enough to fill the GPU, small blocks keep memory busy while others wait on their sums.
    // A long loop does better with large ones: fewer run at once, and their second pass finds its data in L2.
    if (reduces && ceil_div(kept_, variants[0].across) >= sm_count / 2)
      variants.push_back(fitted(looped_ > kLongLoop ? kMostThreads : 128, unroll, 0));
    return knobs_of(variants);
  }

  [[nodiscard]] std::vector<Knobs> neighbours(const Knobs& knobs) const override {
    const Variant from = variant_of(knobs);
    const auto [threads, across, unroll, blocks] = from;
    std::vector<Variant> variants = {
        {threads, across, unroll, blocks + 1},           {threads, across, unroll, blocks / 2},
        {threads, across, unroll * 2, blocks},           {threads, across, unroll / 2, blocks},
        {threads, across * 2, unroll, blocks},           {threads, across / 2, unroll, blocks},
        {threads * 2, across, unroll, (blocks + 1) / 2}, {threads / 2, across, unroll, blocks * 2},
    };
    std::erase_if(variants, [&](const Variant& other) {
      const bool idle = other.across > from.across && from.across >= kept_;
      return idle || other.threads < kLeastThreads || other.threads > kMostThreads || other.across < 1 ||
             other.across > other.threads || other.unroll < 1 || other.unroll > kMostUnroll ||
             other.blocks > kMostBlocks;
    });
    return knobs_of(variants);
  }

  [[nodiscard]] Grid grid(const Knobs& knobs, int sm_count) const override {
    const Variant variant = variant_of(knobs);
    const int64_t shares = splits(variant, sm_count);
    Grid result{ceil_div(kept_, variant.across) * shares, variant.threads,
                space_.reductions > 0 && shares > 1};
    if (result.cooperative)
      result.workspace_bytes =
          space_.reductions * result.blocks * variant.across * space_.lanes * size_of(DType::fp32);
    return result;
  }

 private:
  /// The blocks that share one tile's loop.
  [[nodiscard]] int64_t splits(const Variant& variant, int sm_count) const {
    const int64_t most = ceil_div(looped_, variant.threads / variant.across * variant.unroll);
    if (variant.blocks == 0) return space_.reductions > 0 ? 1 : most;
    return std::clamp<int64_t>(variant.blocks * sm_count / ceil_div(kept_, variant.across), 1, most);
  }

  [[nodiscard]] Variant fitted(int64_t threads, int64_t unroll, int64_t blocks) const {
    // Threads that a short loop has no work for go to further kept positions.
    const auto useful = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(looped_, unroll))));
    const int64_t least = threads / std::min(threads, useful);
    if (!space_.inner_is_kept()) return {threads, least, unroll, blocks};
    // As wide as a cache line or more, while few threads fall off the last tile.
    int64_t across = (space_.reductions > 0 ? 64 : 256) / space_.lanes;
    while (4 * ceil_div(kept_, across) * across > 5 * kept_ + 1) across /= 2;
    return {threads, std::max(least, std::min(across, threads)), unroll, blocks};
  }

  Space space_;
  int64_t kept_;
  int64_t looped_;
};

}  // namespace

std::shared_ptr<Kernel> general_kernel(const Problem& problem) {
  std::optional<Space> space = space_of(problem);
  return space ? std::make_shared<GeneralKernel>(std::move(*space)) : nullptr;
}

}  // namespace opcost
