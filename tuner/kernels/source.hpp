// In generated code, tensor N is `pN` in memory and `vN` in registers, and axis N has the coordinate `cN`.
#pragma once

#include <string>

#include "tuner/kernels/space.hpp"

namespace opcost {

/// The knobs of the general kernel.
struct Variant {
  int64_t threads = 0;  ///< In a block.
  int64_t across = 0;   ///< How many kept positions a block covers. Its other threads share the loop.
  int64_t unroll = 0;   ///< Loads that a thread has in flight for each input.
  /// Blocks for each multiprocessor, which split the loop between them. With 0, a reduction is not split,
  /// and other work is split until each thread loops once.
  int64_t blocks = 0;
};

std::string general_source(const Space& space, const Variant& variant);

/// Statements that give a gathering primitive's outputs at the current coordinates.
std::string gather_source(const Space& space, const Primitive& primitive);

/// Random numbers and element types, which all our CUDA source starts with.
std::string source_preamble();
/// That, and `Index`, `kLanes` and `kThreads` with what depends on them.
std::string kernel_preamble(const Problem& problem, int64_t lanes, int64_t threads);
/// Up to the function's opening brace.
std::string kernel_signature(const Problem& problem);

/// An expression for a tensor's offset at the coordinates `{name}0`, `{name}1` and so on.
std::string offset_source(const TensorType& type, const std::vector<size_t>& axes,
                          std::string_view name = "c");

}  // namespace opcost
