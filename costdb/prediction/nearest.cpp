#include "costdb/prediction/nearest.hpp"

#include <algorithm>
#include <numeric>

#include <Eigen/Eigenvalues>
#include <nanoflann.hpp>

namespace opcost {
namespace {

constexpr int kAxes = std::tuple_size_v<Point>;
using Position = Eigen::Matrix<float, kAxes, 1>;
using Rotation = Eigen::Matrix<float, kAxes, kAxes>;
/// The axes come in parts of this many, of which those that all samples share are left out.
constexpr int kPartAxes = 16;
using Part = Eigen::Matrix<float, kPartAxes, 1>;

struct alignas(64) Line {
  Part part;
};

/// To the axes along which the points differ most, in that order. That changes no distance, and a k-d tree
/// then cuts where it helps.
Rotation principal_axes(const std::vector<Point>& points) {
  constexpr Eigen::Index kMostPoints = 2000;
  const Eigen::Index count = std::ssize(points);
  const Eigen::Index step = 1 + count / kMostPoints;
  Eigen::MatrixXf some = Eigen::Matrix<float, kAxes, Eigen::Dynamic>::Map(points[0].data(), kAxes, count)(
      Eigen::all, Eigen::seq(0, count - 1, step));
  some.colwise() -= some.rowwise().mean().eval();
  const Rotation spread = some.lazyProduct(some.transpose());
  return Eigen::SelfAdjointEigenSolver<Rotation>(-spread).eigenvectors().transpose();
}

struct Cloud {
  explicit Cloud(const std::vector<Point>& points)
      : rotation(principal_axes(points)), origin(Position::Map(points[0].data())), samples(points.size()) {
    std::ranges::iota(samples, 0);
    for (const Point& point : points) {
      const Position position = position_of(point);
      parts[0].push_back({position.head<kPartAxes>()});
      parts[1].push_back({position.tail<kPartAxes>()});
    }
    if (std::ranges::all_of(parts[1], [](const Line& line) { return line.part.isZero(1e-3F); }))
      parts[1] = {};
  }

  void reorder(std::vector<uint32_t> order) {
    samples = std::move(order);
    for (std::vector<Line>& lines : parts) {
      const std::vector<Line> before = lines;
      for (size_t place = 0; place < lines.size(); ++place) lines[place] = before[samples[place]];
    }
  }

  [[nodiscard]] Position position_of(const Point& point) const {
    return rotation.lazyProduct((Position::Map(point.data()) - origin).eval());
  }
  [[nodiscard]] const Part& part_of(size_t place, size_t part) const { return parts[part][place].part; }
  [[nodiscard]] size_t part_count() const { return parts[1].empty() ? 1 : 2; }

  [[nodiscard]] size_t kdtree_get_point_count() const { return samples.size(); }
  [[nodiscard]] float kdtree_get_pt(size_t place, size_t axis) const { return part_of(place, 0)[axis]; }
  template <class Box>
  bool kdtree_get_bbox(Box& /*box*/) const {
    return false;
  }

  Rotation rotation;
  Position origin;
  std::vector<uint32_t> samples;  ///< The one at each place.
  std::array<std::vector<Line>, 2> parts;
};

/// nanoflann's own goes an axis at a time.
struct Metric {
  using ElementType = float;
  using DistanceType = float;

  explicit Metric(const Cloud& source) : cloud(source) {}
  [[nodiscard]] float evalMetric(const float* position, size_t place, size_t /*axes*/) const {
    const auto square = [&](size_t part) {
      return (Part::Map(position + kPartAxes * part) - cloud.part_of(place, part)).squaredNorm();
    };
    return cloud.part_count() == 1 ? square(0) : square(0) + square(1);
  }
  /// The bound for a branch of the tree, doubled so that those that can hardly win are skipped.
  static float accum_dist(float a, float b, size_t /*axis*/) { return 2 * (a - b) * (a - b); }

  const Cloud& cloud;
};

/// As a search's results, it lists every sample in the order of the tree's leaves.
struct Walk {
  using DistanceType = float;
  using IndexType = uint32_t;

  static float worstDist() { return HUGE_VALF; }
  static bool full() { return true; }
  static void sort() {}
  bool addPoint(float /*distance*/, uint32_t place) {
    order.push_back(place);
    return true;
  }

  std::vector<uint32_t> order;
};

}  // namespace

struct NearestSamples::Index {
  explicit Index(const std::vector<Point>& points)
      : cloud(points), tree(kPartAxes, cloud, nanoflann::KDTreeSingleIndexAdaptorParams(48)) {
    // A search mostly waits for memory, so each leaf's samples are put side by side.
    Walk walk;
    tree.findNeighbors(walk, Position::Zero().eval().data(), {});
    cloud.reorder(std::move(walk.order));
    tree.buildIndex();
  }

  Cloud cloud;
  nanoflann::KDTreeSingleIndexAdaptor<Metric, Cloud, kPartAxes, uint32_t> tree;
};

NearestSamples::NearestSamples(const std::vector<Point>& points) : index_(std::make_unique<Index>(points)) {}
NearestSamples::~NearestSamples() = default;

Near NearestSamples::to(const Point& point, std::optional<size_t> without) const {
  const Cloud& cloud = index_->cloud;
  const Position position = cloud.position_of(point);
  std::array<uint32_t, kNear + 1> places{};
  std::array<float, kNear + 1> squares{};
  const size_t found =
      index_->tree.knnSearch(position.data(), kNear + (without ? 1 : 0), places.data(), squares.data());
  Near near;
  for (size_t i = 0; i < found && near.count < kNear; ++i) {
    if (cloud.samples[places.at(i)] == without) continue;
    near.samples.at(near.count) = cloud.samples[places.at(i)];
    near.to_point[near.count] = squares.at(i);
    places.at(near.count++) = places.at(i);
  }
  near.between = near.to_point.replicate<1, kNear>().rowwise() + near.to_point.transpose();
  for (size_t part = 0; part < cloud.part_count(); ++part) {
    Eigen::Matrix<float, kNear, kPartAxes> offsets = Eigen::Matrix<float, kNear, kPartAxes>::Zero();
    for (int i = 0; i < near.count; ++i)
      offsets.row(i) = cloud.part_of(places.at(i), part) - position.segment<kPartAxes>(kPartAxes * part);
    near.between -= 2 * offsets.lazyProduct(offsets.transpose()).array();
  }
  if (cloud.part_count() == 1) near.to_point.head(near.count) += position.tail<kPartAxes>().squaredNorm();
  return near;
}

}  // namespace opcost
