// Counter-based random numbers. The host includes this file and every kernel of ours starts with it, so
// both know any element of a random tensor from its offset alone.
#pragma once

namespace opcost {

/// Uniform in [0, 1), with 24 random bits.
inline float uniform(unsigned long long seed, unsigned long long offset) {
  unsigned long long bits = (offset + (seed << 40) + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return static_cast<float>(static_cast<int>(bits >> 40)) * 0x1p-24F;
}

/// Uniform in [low, high). Exact up to the one rounding at the end, so every processor agrees.
inline float uniform_in(float low, float high, unsigned long long seed, unsigned long long offset) {
  return static_cast<float>(low + static_cast<double>(high - low) * uniform(seed, offset));
}

/// The offset whose value an element takes, where values repeat every third row. See Range.
inline long long repeated(long long offset, long long row_stride, long long rows) {
  const long long row = rows == 0 ? 0 : offset / row_stride % rows;
  return offset - (row - row % 3) * row_stride;
}

}  // namespace opcost
