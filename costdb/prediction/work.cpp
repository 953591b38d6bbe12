#include "costdb/prediction/work.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/attention.hpp"
#include "graph/recurrence.hpp"
#include "graph/window.hpp"

namespace opcost {
namespace {

// What one multiprocessor does in a cycle, much the same since Volta.
constexpr double kTileBytesPerCycle = 96;
constexpr double kL2BytesPerCycle = 28;
constexpr double kLaunchCycles = 2000;

double real(int64_t number) { return static_cast<double>(number); }
double padded(double size, double multiple) { return std::ceil(size / multiple) * multiple; }

/// FNV-1a, which is the same on every machine.
uint32_t hashed(std::string_view name, uint32_t hash = 2166136261) {
  for (const char letter : name) hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619;
  return hash;
}

/// Of the data that a repeated launch reads and writes, for its size in L2 caches. Streams fall out of the
/// cache all at once. Tiles gain less from it, since they read their operands several times in any case.
double share_in_l2(Family family, double size) {
  return 1 / (1 + (family < Family::depthwise ? std::pow(size / 0.35, 6) : std::pow(size / 0.72, 12)));
}

/// `batch` products of [m, k] and [k, n].
struct Product {
  double batch = 1;
  double m = 1;
  double n = 1;
  double k = 1;

  [[nodiscard]] double tiles(double rows, double columns) const {
    return batch * std::ceil(m / rows) * std::ceil(n / columns);
  }
};

/// Works out the floor, and lays down the point's coordinates, each with its weight. docs/prediction.md says
/// on which data the weights were chosen.
class Describer {
 public:
  Describer(const Problem& problem, const Gpu& gpu)
      : problem_(problem),
        lead_(problem.lead()),
        gpu_(gpu),
        largest_(*std::ranges::max_element(problem.tensors, {}, &TensorType::elements)),
        precision_(precision_of(problem)),
        element_bytes_(precision_ < Precision::fp16 ? 4 : 2) {}

  Work run(Cache cache) && {
    const double bytes = real(problem_.bytes());
    const Family family = family_of(problem_);
    const double resident = cache == Cache::cold ? 0 : share_in_l2(family, bytes / gpu_.l2_bytes);
    term(Term::launch) = kLaunchCycles / gpu_.cycles_per_us;
    term(Term::memory) = (1 - resident) * bytes / gpu_.bytes_per_us;
    term(Term::l2) = resident * bytes / (kL2BytesPerCycle * gpu_.sm_count * gpu_.cycles_per_us);
    const bool is_stream = family == Family::depthwise || family > Family::recurrent;
    if (is_stream) {
      stream();
    } else if (family == Family::matmul) {
      matmul();
    } else if (family == Family::attention) {
      attention();
    } else if (family == Family::recurrent) {
      recurrent();
    } else {
      convolution();
    }
    put(0.75, resident);
    // Libraries have other kernels for each type, where ours differ only in their bytes.
    put(is_stream ? 0.75 : 2.5, precision_ == Precision::fp32 ? 1 : 0);
    put(is_stream ? 0.6 : 1.2, element_bytes_ / 2);
    put(0.4, std::log2(real(std::ssize(problem_.primitives))));
    put(0.31, alignment());
    for (const Primitive& primitive : problem_.primitives) {
      // Every kernel can add a bias or a residual.
      if (!primitive.is("add")) work_.form = hashed(primitive.info->name, work_.form);
    }
    return work_;
  }

 private:
  double& term(Term which) { return work_.floor_us.at(static_cast<size_t>(which)); }
  void put(double weight, double value) { work_.point.at(used_++) = static_cast<float>(weight * value); }

  /// Puts each name at its own spot, about `weight` from any other.
  void put_name(double weight, std::string_view name) {
    uint32_t hash = hashed(name);
    for (int axis = 0; axis < 3; ++axis, hash = hash * 1664525 + 1013904223) put(1.5 * weight, hash / 0x1p32);
  }

  /// Gives the share of the floor that it is.
  double set_arithmetic(Precision precision, double time_us) {
    term(std::array{Term::fp32, Term::tf32, Term::half, Term::half}.at(static_cast<size_t>(precision))) =
        time_us;
    // Real launches take longer than the floor's, which would overrate the share in small problems.
    const double total_us = combine(work_.floor_us) + term(Term::launch);
    put(0.1, std::log2(total_us));
    put(3, time_us / total_us);
    return time_us / total_us;
  }

  /// The logarithm of the bytes that the rows of the larger tensors are a multiple of, up to a vector's 16.
  [[nodiscard]] double alignment() const {
    uint64_t multiples = 16;
    for (TensorId id = 0; id < problem_.tensors.size(); ++id) {
      const TensorType& tensor = problem_.tensors[id];
      if (problem_.roles[id] == Role::internal || tensor.elements() * 16 < largest_.elements()) continue;
      for (const int64_t stride : tensor.strides)
        multiples |= stride > 1 ? stride * size_of(tensor.dtype) : 0;
    }
    return std::countr_zero(multiples);
  }

  /// With the best of the usual tiles. Each is bound by arithmetic or by loading its operands, and the tiles
  /// run in waves over the multiprocessors. A long sum is split where there are too few tiles.
  [[nodiscard]] double tiled_us(const Product& product) const {
    constexpr std::array<std::pair<double, double>, 9> kTiles = {
        {{256, 128}, {128, 256}, {128, 128}, {128, 64}, {64, 128}, {64, 64}, {32, 64}, {16, 64}, {16, 32}}};
    // Filling the pipeline and writing a tile take as long as this much more of the sum.
    const double extra_steps = precision_ == Precision::fp32 ? 20 : 48 * element_bytes_;
    // Libraries have more tiles than these, so little of a last wave's idle part is really lost.
    constexpr double kLostShare = 0.2;
    double best_us = HUGE_VAL;
    for (const auto& [rows, columns] : kTiles) {
      const double step_us =
          std::max(2 * rows * columns * gpu_.sm_count / gpu_.peak(precision_),
                   (rows + columns) * element_bytes_ / (kTileBytesPerCycle * gpu_.cycles_per_us));
      const double waves = product.tiles(rows, columns) / gpu_.sm_count;
      best_us = std::min(best_us, std::max(1.0, std::lerp(waves, std::ceil(waves), kLostShare)) *
                                      (product.k + extra_steps) * step_us);
      const double parts = std::floor(1 / waves);
      if (parts < 2) continue;
      best_us = std::min(
          best_us, (product.k / parts + extra_steps) * step_us + 2 * kLaunchCycles / gpu_.cycles_per_us);
    }
    return best_us;
  }

  void put_product(const Product& product) {
    const double share = set_arithmetic(precision_, tiled_us(product));
    put(0.05, std::log2(product.m));
    put(0.2, std::log2(padded(product.m, 8)));
    put(0.2, std::log2(padded(product.m, 64)));
    put(0.1, std::log2(padded(product.m, 256)));
    put(0.5, std::log2(product.n));
    put(0.3, std::log2(product.k));
    put(0.3, std::log2(product.batch));
    put(1.2, share * std::log2(padded(product.m, 128) / product.m));
    for (const auto& [rows, columns, weight] :
         {std::tuple(128, 128, 2.4), {128, 256, 1.6}, {256, 128, 0.8}}) {
      const double waves = product.tiles(rows, columns) / gpu_.sm_count;
      put(weight, waves > 0.5 ? share * std::log2(std::ceil(waves) / waves) : 0);
      put(0.15, std::log2(std::ceil(waves)));
    }
  }

  void matmul() {
    const TensorType& result = problem_.output(lead_);
    const double m = real(result.shape.rbegin()[1]);
    const double n = real(result.shape.back());
    put_product({real(result.elements()) / m / n, m, n, real(problem_.input(lead_).shape.back())});
    for (const size_t operand : {0, 1}) put(0.3, problem_.input(lead_, operand).strides.back() > 1 ? 1 : 0);
    put(0.03, std::countr_zero(static_cast<uint64_t>(m) | 8));
    put_name(1.5, problem_.primitives.back().info->name);
  }

  /// As the product that it is, with channels padded to a vector.
  void convolution() {
    const auto [x_id, w_id, y_id] = conv_tensors(lead_);
    const TensorType& x = problem_.tensors[x_id];
    const TensorType& y = problem_.tensors[y_id];
    const Window window = window_of(problem_, lead_);
    const double groups = lead_.number("groups", 1);
    const double taps = real(element_count(window.kernel));
    const double strides = real(element_count(window.stride));
    const double in = real(x.shape[1]) / groups;
    const double out = real(y.shape[1]) / groups;
    const double positions = real(y.elements() / y.shape[1]);
    if (lead_.kind() == Kind::conv) {
      put_product({groups, positions, out, padded(in, 8) * taps});
    } else if (lead_.kind() == Kind::conv_dgrad) {
      // A stride that is longer than the filter leaves positions that no tap reaches.
      const double reached = std::ceil(real(x.elements() / x.shape[1]) * std::min(1.0, taps / strides));
      put_product({groups, reached, in, padded(out, 8) * std::max(1.0, taps / strides)});
    } else {
      put_product({groups, out, padded(in, 8) * taps, positions});
    }
    put(0.68, std::log2(taps));
    put(0.5, std::log2(strides));
    put(2, taps * strides == 1 ? 1 : 0);
    put(1.1, std::log2(std::min(in, 64.0)));
    put(2.5, x.strides[1] > 1 ? 1 : 0);
    put(0.3, std::log2(real(element_count(window.dilation))));
    put_name(1.5, problem_.primitives.back().info->name);
  }

  /// A block of queries at a time on each multiprocessor.
  void attention() {
    const Attention attention(problem_, lead_);
    const Shape& q = problem_.tensors[attention.q].shape;
    const double queries = real(attention.queries);
    const double keys = real(attention.keys);
    const double blocks = real(q[0] * q[1]) * std::ceil(queries / 128);
    // A causal mask saves the blocks above the diagonal.
    const double seen = attention.causal ? std::min(1.0, 0.5 + 64 / keys) : 1;
    const double flops =
        2 * attention.multiply_adds * seen * padded(queries, 64) / queries * padded(keys, 64) / keys;
    set_arithmetic(precision_, flops / gpu_.peak(precision_) * std::max(1.0, gpu_.sm_count / blocks));
    put(1.5, attention.backward ? 1 : 0);
    put(0.4, attention.causal ? 1 : 0);
    put(0.8, attention.dropout > 0 ? 1 : 0);
    put(0.8, attention.mask ? 1 : 0);
    put(0.3, std::log2(queries));
    put(0.3, std::log2(keys));
    put(0.8, std::log2(real(q[3])));
    put(0.2, std::log2(real(attention.group)));
    put(0.15, std::log2(blocks));
  }

  /// The steps wait for each other, but for the weights' gradient.
  void recurrent() {
    const Recurrence layer(problem_, lead_);
    const double steps = real(layer.steps * layer.layers);
    const Product step{real(layer.directions), real(layer.batch), real(layer.gates() * layer.hidden),
                       real(layer.width())};
    const bool serial = layer.pass != Pass::backward_weights;
    set_arithmetic(precision_, 2 * layer.multiply_adds() / gpu_.peak(precision_) +
                                   (serial ? steps * (term(Term::launch) + tiled_us(step)) : 0));
    put(2, serial ? 1 : 0);
    put(0.6, layer.pass == Pass::forward ? 1 : 0);
    // cuDNN keeps the weights on the chip from step to step in every type but this one.
    put(2, serial && precision_ == Precision::bf16 ? 1 : 0);
    put(0.25, real(layer.gates()));
    put(0.5, step.batch);
    put(0.3, std::log2(step.m));
    put(0.6, std::log2(step.k));
    put(0.2, std::log2(steps));
    put(0.4, std::log2(real(layer.layers)));
  }

  /// Work that passes over its tensors with ordinary arithmetic.
  void stream() {
    constexpr double kOperationsPerElement = 8;
    const bool windowed = is_conv(lead_.kind()) || is_pool(lead_.kind());
    const Window window = windowed ? window_of(problem_, lead_) : Window{};
    const double elements = real(largest_.elements());
    // The larger a window, the less of it stays in registers.
    const double operations = problem_.flops() * std::sqrt(real(element_count(window.kernel))) +
                              kOperationsPerElement * elements * real(std::ssize(problem_.primitives));
    set_arithmetic(Precision::fp32, operations / gpu_.peak(Precision::fp32));
    put(0.3, std::log2(real(problem_.bytes()) + 0x1p16));
    put(0.6, std::log2(real(problem_.bytes()) / elements));
    put_name(1, lead_.info->name);
    put_name(0.3, problem_.primitives.front().info->name);
    put_name(0.3, problem_.primitives.back().info->name);
    // The smallest tensor is what a norm or a sum keeps, or what is broadcast.
    const double kept =
        real(std::ranges::min_element(problem_.tensors, {}, &TensorType::elements)->elements());
    put(0.067, std::log2(elements / kept));
    const auto inner_axis = [](const TensorType& tensor) {
      return std::ranges::find(tensor.strides, 1) - tensor.strides.begin();
    };
    const TensorType& first = problem_.tensors.front();
    const TensorType& last = problem_.output(lead_);
    const auto inner = static_cast<size_t>(inner_axis(largest_));
    put(0.03, std::log2(inner < largest_.rank() ? std::min(real(largest_.shape[inner]), 4096.0) : 1));
    put(windowed ? 2 : 0.5, inner + 1 < largest_.rank() ? 1 : 0);
    put(1, first.shape == last.shape && inner_axis(first) != inner_axis(last) ? 1 : 0);
    put(0.45, std::log2(real(element_count(window.kernel))));
    put(0.6, std::log2(real(element_count(window.stride))));
  }

  const Problem& problem_;
  const Primitive& lead_;
  const Gpu& gpu_;
  const TensorType& largest_;
  Precision precision_;
  double element_bytes_;
  Work work_;
  size_t used_ = 0;
};

}  // namespace

Family family_of(const Problem& problem) {
  const Primitive& lead = problem.lead();
  if (is_depthwise(problem, lead)) return Family::depthwise;
  switch (lead.kind()) {
    case Kind::matmul:
      return Family::matmul;
    case Kind::conv:
      return Family::conv;
    case Kind::conv_dgrad:
      return Family::conv_dgrad;
    case Kind::conv_wgrad:
      return Family::conv_wgrad;
    case Kind::attention:
      return Family::attention;
    case Kind::recurrent:
      return Family::recurrent;
    case Kind::pointwise:
      return Family::pointwise;
    default:
      if (lead.info->pass == Pass::update) return Family::pointwise;
      return is_gather(lead.kind()) || lead.kind() == Kind::scatter ? Family::gather : Family::reduction;
  }
}

Precision precision_of(const Problem& problem) {
  if (problem.allows_tf32()) return Precision::tf32;
  // A fused problem may start with fp32 statistics.
  for (const TensorType& tensor : problem.tensors) {
    if (tensor.dtype == DType::bf16) return Precision::bf16;
    if (tensor.dtype == DType::fp16) return Precision::fp16;
  }
  return Precision::fp32;
}

Work describe(const Problem& problem, const Gpu& gpu, Cache cache) {
  return Describer(problem, gpu).run(cache);
}

double combine(const Terms& us) {
  const auto& [launch, fp32, tf32, half, memory, l2] = us;
  const double arithmetic = fp32 + tf32 + half;
  return launch + std::sqrt(arithmetic * arithmetic + (memory + l2) * (memory + l2));
}

Roofline roofline(const Problem& problem, const Gpu& gpu) {
  return {problem.flops() / gpu.peak(precision_of(problem)), real(problem.bytes()) / gpu.bytes_per_us};
}

}  // namespace opcost
