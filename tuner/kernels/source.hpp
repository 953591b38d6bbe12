#pragma once

#include <string>

#include "tuner/kernels/variant.hpp"

namespace opcost {

/// CUDA source with one function, `kernel`. It takes the problem's inputs and outputs in the order of their
/// ids and then the workspace, and is launched with tiles times splits blocks.
std::string kernel_source(const Space& space, const Variant& variant);

/// Random numbers and element types, which all our CUDA source starts with.
std::string source_preamble();

/// An expression for a tensor's offset at the coordinates `{name}0`, `{name}1` and so on.
std::string offset_source(const TensorType& type, const std::vector<size_t>& axes,
                          std::string_view name = "c");

/// Statements that give a pool's outputs, or its gradient, at the current coordinates.
std::string pool_source(const Space& space, const Primitive& primitive);

}  // namespace opcost
