// The kernel for pointwise work, reductions and gathers: its knobs and its launch. space.hpp says how it
// works.

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "graph/window.hpp"
#include "tuner/kernels/kernel.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kLeastThreads = 64;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostUnroll = 16;
constexpr int64_t kMostBlocks = 8;
constexpr int64_t kLongLoop = 8192;
/// A stash must hold one in this many turns to be worth trying.
constexpr int64_t kLeastStashedShare = 16;
constexpr int64_t kMostPatchTaps = 72;

constexpr std::array<std::pair<const char*, int64_t Variant::*>, 7> kKnobs = {
    {{"threads", &Variant::threads},
     {"across", &Variant::across},
     {"unroll", &Variant::unroll},
     {"blocks", &Variant::blocks},
     {"rows", &Variant::rows},
     {"stash", &Variant::stash},
     {"cluster", &Variant::cluster}}};

Variant variant_of(const Knobs& knobs) {
  Variant variant;
  for (const auto& [name, member] : kKnobs) variant.*member = knobs.contains(name) ? knobs.at(name) : 0;
  return variant;
}

std::vector<Knobs> knobs_of(const std::vector<Variant>& variants) {
  std::vector<Knobs> all;
  for (const Variant& variant : variants) {
    Knobs& knobs = all.emplace_back();
    for (const auto& [name, member] : kKnobs) {
      if (variant.*member != 0) knobs[name] = variant.*member;
    }
  }
  return all;
}

Variant with(Variant variant, int64_t Variant::* knob, int64_t value) {
  variant.*knob = value;
  return variant;
}

int64_t power_of_two_from(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

bool has_clusters(const Chip& chip) { return chip.architecture >= 90; }

/// Variants that differ only in `blocks`, `stash` and `cluster` are launched differently, and cost one
/// compilation.
class GeneralKernel : public Kernel {
 public:
  explicit GeneralKernel(Space space)
      : space_(std::move(space)),
        kept_(space_.kept_steps()),
        looped_(space_.steps(space_.looped, space_.least_patch)) {}

  [[nodiscard]] std::string name() const override { return "opcost"; }
  [[nodiscard]] bool accepts(const Knobs& knobs) const override {
    return has_sizes(knobs, {"threads", "across", "unroll"}) && knobs.at("across") <= knobs.at("threads");
  }
  [[nodiscard]] std::string source(const Knobs& knobs) const override {
    return general_source(space_, variant_of(knobs));
  }

  [[nodiscard]] std::vector<Knobs> suggested(const Chip& chip) const override {
    // Narrow loads need more of them in flight.
    const int64_t factor = 2 * space_.lanes < widest_lanes(space_.problem) ? 2 : 1;
    std::vector<Variant> variants;
    if (space_.reductions > 0) {
      const auto full_loads = std::ranges::count_if(space_.stages[0].loads, [&](TensorId input) {
        return space_.problem.tensors[input].shape == space_.shape;
      });
      suggest_for_reductions((full_loads > 2 ? 2 : 4) * factor, chip, variants);
    } else if (!space_.patched.empty()) {
      suggest_for_windows(chip, variants);
    } else {
      const int64_t unroll = space_.kept.empty() ? (space_.gathers ? 1 : 2 * factor) : 4 * factor;
      add_launches(fitted(256, unroll), {0, 4}, chip, variants);
    }
    return knobs_of(variants);
  }

  [[nodiscard]] std::vector<Knobs> neighbours(const Knobs& knobs, const Chip& chip) const override {
    const Variant from = variant_of(knobs);
    std::vector<Variant> variants = {
        from.cluster > 0 ? with(from, &Variant::cluster, from.cluster * 2)
                         : with(from, &Variant::blocks, from.blocks + 1),
        with(with(from, &Variant::blocks, from.blocks / 2), &Variant::cluster, from.cluster / 2),
        with(with(from, &Variant::threads, from.threads * 2), &Variant::blocks, ceil_div(from.blocks, 2)),
        with(with(from, &Variant::threads, from.threads / 2), &Variant::blocks, from.blocks * 2)};
    for (const auto knob : {&Variant::unroll, &Variant::across})
      variants.insert(variants.end(), {with(from, knob, from.*knob * 2), with(from, knob, from.*knob / 2)});
    if (space_.patched.size() > 1) variants.push_back(with(from, &Variant::rows, 2 - from.rows));
    std::erase_if(variants, [&](const Variant& other) {
      const bool idle = other.across > from.across && from.across >= kept_;
      return idle || other.threads < kLeastThreads || other.threads > kMostThreads || other.across < 1 ||
             other.across > other.threads || other.unroll < 1 || other.unroll > kMostUnroll ||
             other.blocks > kMostBlocks || other.cluster > kMostBlocks || is_too_large(other);
    });
    for (Variant& variant : variants) {
      if (from.stash > 0) variant = stashing(variant, chip);
    }
    if (from.stash > 0) variants.push_back(with(from, &Variant::stash, from.stash / 2));
    return knobs_of(variants);
  }

  [[nodiscard]] Grid grid(const Knobs& knobs, const Chip& chip) const override {
    const Variant variant = variant_of(knobs);
    const int64_t shares = splits(variant, chip);
    if (space_.reductions == 0) return {tiles(variant) * shares, variant.threads};
    const int64_t parts = space_.reductions * tiles(variant) * shares * variant.across * space_.lanes;
    return {tiles(variant),
            variant.threads,
            shares > 1 ? parts * size_of(DType::fp32) : 0,
            variant.stash * variant.turn_bytes(space_),
            shares,
            variant.cluster > 1};
  }

 private:
  void suggest_for_reductions(int64_t unroll, const Chip& chip, std::vector<Variant>& variants) const {
    const Variant usual = fitted(512, unroll);
    add_launches(usual, {0, 1, 2}, chip, variants);
    // With tiles enough to fill the GPU, small blocks keep memory busy while others wait on their sums.
    // A long loop does better with large ones: fewer run at once, and their second pass finds its data in L2.
    if (tiles(usual) >= chip.sm_count / 2) {
      add_launches(fitted(looped_ > kLongLoop ? kMostThreads : 128, unroll), {0}, chip, variants);
    }
    if (space_.inner_is_kept()) {
      // Over so short a loop, waiting for other blocks costs more than narrow tiles do.
      const Variant narrow{512, power_of_two_from(ceil_div(kept_, chip.sm_count)), unroll};
      if (narrow.across < usual.across && narrow.turns(space_) <= 1)
        add_launches(narrow, {0}, chip, variants);
    } else if (has_clusters(chip)) {
      // Enough blocks for their stashes to hold the whole loop, with several on a multiprocessor.
      const int64_t blocks =
          power_of_two_from(ceil_div(usual.turns(space_) * usual.turn_bytes(space_), chip.shared_bytes / 3));
      if (blocks > 1)
        variants.push_back(
            stashing(with(fitted(256, unroll), &Variant::cluster, std::min(blocks, kMostBlocks)), chip));
    }
  }

  void suggest_for_windows(const Chip& chip, std::vector<Variant>& variants) const {
    const bool convolves = is_conv(space_.problem.primitives[0].kind());
    Variant variant = with(fitted(convolves ? 128 : 256, 1), &Variant::unroll, 1);
    if (!convolves) return add_launches(variant, {0, 4}, chip, variants);
    const int64_t steps = space_.steps(space_.patched.back(), space_.least_patch);
    for (const int64_t unroll : {2, 3, 7, 4}) {
      const Variant longer = with(variant, &Variant::unroll, unroll);
      if (steps % unroll == 0 && element_count(longer.patch(space_)) <= 8 && !is_too_large(longer))
        variant = longer;
    }
    add_launches(variant, {0, 3, 4}, chip, variants);
    const Variant square{variant.threads, variant.across, 2, 0, 2};
    if (space_.patched.size() > 1 && element_count(space_.least_patch) == 1 && !is_too_large(square))
      add_launches(square, {0, 3, 4}, chip, variants);
  }

  /// With each number of blocks that splits the loop differently, and where it has one, with and without a
  /// stash.
  void add_launches(Variant variant, const Shape& blocks, const Chip& chip,
                    std::vector<Variant>& variants) const {
    int64_t last_splits = 0;
    for (const int64_t count : blocks) {
      variant.blocks = count;
      const int64_t shares = splits(variant, chip);
      if (std::exchange(last_splits, shares) == shares) continue;
      variants.push_back(variant);
      const Variant other = stashing(variant, chip);
      if (other.stash * shares * kLeastStashedShare >= variant.turns(space_)) variants.push_back(other);
    }
  }

  /// Whether a patch would unroll to more code than is worth compiling.
  [[nodiscard]] bool is_too_large(const Variant& variant) const {
    if (space_.patched.empty()) return false;
    const Window window = window_of(space_.problem, space_.problem.primitives[0]);
    return variant.unroll * std::max<int64_t>(1, variant.rows) * element_count(window.kernel) *
               (space_.inner_is_kept() ? 1 : space_.lanes) >
           kMostPatchTaps;
  }

  [[nodiscard]] int64_t tiles(const Variant& variant) const { return ceil_div(kept_, variant.across); }

  /// The blocks that share one tile's loop.
  [[nodiscard]] int64_t splits(const Variant& variant, const Chip& chip) const {
    if (variant.cluster > 0) return variant.cluster;
    const int64_t most = variant.turns(space_);
    if (variant.blocks == 0) return space_.reductions > 0 ? 1 : most;
    return std::clamp<int64_t>(variant.blocks * chip.sm_count / tiles(variant), 1, most);
  }

  /// The most turns that a block can stash. Some shared memory is left to L1, which holds the loads in
  /// flight.
  [[nodiscard]] int64_t room(const Variant& variant, const Chip& chip) const {
    if (variant.turn_bytes(space_) == 0) return 0;
    const int64_t fixed =
        1024 + variant.threads * (space_.inner_is_kept() ? space_.lanes : 1) * size_of(DType::fp32);
    const int64_t bytes = chip.shared_bytes * 7 / 8 / std::max<int64_t>(1, variant.blocks) - fixed;
    return std::max<int64_t>(0, bytes / variant.turn_bytes(space_));
  }

  [[nodiscard]] Variant stashing(Variant variant, const Chip& chip) const {
    variant.stash = std::min(room(variant, chip), ceil_div(variant.turns(space_), splits(variant, chip)));
    return variant;
  }

  [[nodiscard]] Variant fitted(int64_t threads, int64_t unroll) const {
    // Threads that a short loop has no work for go to further kept positions.
    const int64_t useful = power_of_two_from(ceil_div(looped_, unroll));
    const int64_t least = threads / std::min(threads, useful);
    if (!space_.inner_is_kept()) return {threads, least, unroll};
    return {threads, std::max(least, std::min(tile_width(), threads)), unroll};
  }

  /// As wide as a cache line or more, while few threads fall off the last tile.
  [[nodiscard]] int64_t tile_width() const {
    int64_t across = (space_.reductions > 0 || !space_.patched.empty() ? 64 : 256) / space_.lanes;
    if (kept_ <= across && space_.reductions == 0) return kept_;
    for (int64_t exact = across; exact <= 3 * across; exact += 2) {
      if (kept_ % exact == 0) return exact;
    }
    while (4 * ceil_div(kept_, across) * across > 5 * kept_ + 1) across /= 2;
    return across;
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
