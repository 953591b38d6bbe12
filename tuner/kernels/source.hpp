// In generated code, tensor N is `pN` in memory and `vN` in registers, and axis N has the coordinate `cN`.
// That is `bN`, where the thread's patch begins, plus `uN`, which is known when compiling.
#pragma once

#include <string>

#include "tuner/kernels/space.hpp"

namespace opcost {

/// The knobs of the general kernel.
struct Variant {
  int64_t threads = 0;  ///< In a block.
  int64_t across = 0;   ///< How many kept positions a block covers. Its other threads share the loop.
  int64_t unroll = 0;   ///< Steps that a thread takes in a turn, with all their loads in flight.
  /// Blocks for each multiprocessor, which split the loop between them. With 0, a reduction is not split,
  /// and other work is split until each thread loops once.
  int64_t blocks = 0;
  int64_t rows = 0;   ///< In a patch, the steps along the axis before the one that `unroll` takes. 0 means 1.
  int64_t stash = 0;  ///< The turns whose data stays in shared memory from one stage to the next.
  int64_t cluster = 0;  ///< In place of `blocks`: a cluster of this many splits each tile's loop.

  /// The positions along each axis that a thread takes in one turn.
  [[nodiscard]] Shape patch(const Space& space) const;
  /// The turns of a thread if one block has a tile's whole loop.
  [[nodiscard]] int64_t turns(const Space& space) const;
  /// What a block stashes in a turn. What takes a single turn stays in registers by itself.
  [[nodiscard]] int64_t turn_bytes(const Space& space) const;
};

std::string general_source(const Space& space, const Variant& variant);

/// The source of a primitive for which `is_gathered()` holds.
struct GatherSource {
  std::string setup;  ///< Ahead of the loop, for all of a block's threads.
  std::string body;   ///< Gives its outputs at the current coordinates.
};

GatherSource gather_source(const Space& space, const Variant& variant, const Primitive& primitive);

/// Random numbers and element types, which all our CUDA source starts with.
std::string source_preamble();
/// That, and `Index`, `kLanes` and `kThreads` with what depends on them.
std::string kernel_preamble(const Problem& problem, int64_t lanes, int64_t threads);
/// How block.cuh deals out a kernel's work.
struct Tiling {
  int64_t lanes;
  int64_t threads;
  int64_t across;
  int64_t tiles;
  bool inner_is_kept;
  bool reduces;
};
/// That, and math.cuh and block.cuh with what they need.
std::string tiled_preamble(const Problem& problem, const Tiling& tiling);
/// Up to the function's opening brace.
std::string kernel_signature(const Problem& problem);

/// An expression for a tensor's offset at the coordinates `{name}0`, `{name}1` and so on.
std::string offset_source(const TensorType& type, const std::vector<size_t>& axes,
                          std::string_view name = "c");

}  // namespace opcost
