#include "graph/onnx/views.hpp"

#include <algorithm>

#include "graph/onnx/algebra.hpp"

namespace opcost::onnx {
namespace {

constexpr size_t kLongestRun = 32;

/// An axis of the base tensor, or a factor of one.
struct Factor {
  size_t axis;
  int64_t size;
  int64_t stride;
};

using Factors = std::vector<Factor>;

/// The elements of `base`, in the order of these factors.
struct View {
  Term* base;
  Factors factors;

  explicit View(Term* whole) : base(whole) {
    const Shape strides = packed_strides(base->shape, Layout::nchw);
    for (size_t axis = 0; axis < base->rank(); ++axis) {
      if (base->shape[axis] > 1) factors.push_back({axis, base->shape[axis], strides[axis]});
    }
  }
};

/// The factors that make up each axis of `shape`, if they can be cut to fit.
std::optional<std::vector<Factors>> grouped(Factors factors, const Shape& shape) {
  std::vector<Factors> groups(shape.size());
  auto next = factors.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t left = shape[axis]; left > 1;) {
      const int64_t size = std::min(left, next->size);
      if (std::max(left, next->size) % size != 0) return std::nullopt;
      next->size /= size;
      groups[axis].push_back({next->axis, size, next->stride * next->size});
      left /= size;
      if (next->size == 1) ++next;
    }
  }
  return groups;
}

/// With neighbours joined that are also neighbours in the base. `across` allows those of different axes.
Factors joined(const Factors& factors, bool across) {
  Factors result;
  for (const Factor& factor : factors) {
    if (!result.empty() && result.back().stride == factor.size * factor.stride &&
        (across || result.back().axis == factor.axis)) {
      result.back() = {factor.axis, result.back().size * factor.size, factor.stride};
    } else {
      result.push_back(factor);
    }
  }
  return result;
}

/// The views that lead to `x`, with `x` first. It may pass `shared` ones, which have other readers too.
Terms run_to(Term* x, bool shared) {
  Terms run;
  for (; is_view(x) && run.size() < kLongestRun && (shared || run.empty() || x->readers == 1); x = x->input())
    run.push_back(x);
  return run;
}

View view_of(const Terms& run) {
  View view(run.back()->input());
  for (auto step = run.rbegin(); step != run.rend(); ++step) {
    if (!(*step)->is("transpose")) continue;
    Term* input = (*step)->input();
    auto groups = grouped(view.factors, input->shape);
    if (!groups || view.factors.size() > 2 * kMaxRank) {
      view = View(input);
      groups = grouped(view.factors, input->shape);
    }
    view.factors.clear();
    for (const Value& axis : (*step)->attribute("perm").items())
      view.factors.append_range(groups.value()[axis.integer(0)]);
  }
  return view;
}

/// Null if that would take too many axes.
Term* build(Draft& draft, const View& view, const Shape& shape) {
  const Factors factors = joined(view.factors, false);
  if (std::ranges::is_sorted(factors, std::greater{}, &Factor::stride))
    return reshape(draft, view.base, shape);
  if (factors.size() > kMaxRank) return nullptr;
  Shape apart(factors.size());
  Axes order;
  for (const Factor& factor : factors) {
    order.push_back(
        std::ranges::count_if(factors, [&](const Factor& other) { return other.stride > factor.stride; }));
    apart[order.back()] = factor.size;
  }
  return reshape(draft, transpose(draft, reshape(draft, view.base, apart), order), shape);
}

bool is_roundabout(const Terms& run) {
  const auto are_reshapes = [](const Term* a, const Term* b) { return a->is("reshape") && b->is("reshape"); };
  return std::ranges::count_if(run, [](const Term* step) { return step->is("transpose"); }) > 1 ||
         std::ranges::adjacent_find(run, are_reshapes) != run.end() ||
         (run.size() == 1 && run[0]->is("reshape") && run[0]->shape == run[0]->input()->shape);
}

Term* shortened(Draft& draft, Term* x, bool shared) {
  const Terms run = run_to(x, shared);
  Term* shorter = is_roundabout(run) ? build(draft, view_of(run), x->shape) : nullptr;
  return shorter == nullptr ? x : shorter;
}

}  // namespace

bool is_view(const Term* term) { return term->is("reshape") || term->is("transpose"); }

Term* direct_view(Draft& draft, Term* x) { return shortened(draft, x, true); }

Term* unswapped_rows(Draft& draft, Term* x) {
  const Terms run = run_to(x, true);
  if (run.empty()) return nullptr;
  View view = view_of(run);
  const int64_t width = x->shape.back();
  const auto matrix = grouped(view.factors, {x->elements() / width, width});
  const Factors rows = matrix ? joined(matrix->front(), true) : Factors{};
  if (!matrix || rows.size() != 2 || rows[0].stride > rows[1].stride) return nullptr;
  view.factors = matrix->front();
  std::ranges::sort(view.factors, std::greater{}, &Factor::stride);
  view.factors.append_range(matrix->back());
  return build(draft, view, {rows[1].size, rows[0].size, width});
}

void shorten_views(Draft& draft) {
  for (size_t index = draft.nodes.size(); index-- > 0;) {
    const DraftNode& node = draft.nodes[index];
    if (!node.is_live || !is_view(node.outputs[0])) continue;
    draft.node_name = node.name;
    replace(node.outputs[0], shortened(draft, node.outputs[0], false));
  }
}

void join_slices(Draft& draft) {
  using Cut = std::pair<Term*, int64_t>;
  std::map<Cut, Terms> slices;
  std::vector<Cut> in_order;
  for (const DraftNode& node : draft.nodes) {
    Term* slice = node.outputs[0];
    if (!node.is_live || !slice->is("slice") || slice->attribute("step").text != "1") continue;
    const Cut cut = {slice->input(), slice->attribute("dim").integer(0)};
    if (!slices.contains(cut)) in_order.push_back(cut);
    slices[cut].push_back(slice);
  }
  const auto start = [](const Term* slice) { return slice->attribute("start").integer(0); };
  for (const auto& [whole, axis] : in_order) {
    Terms& pieces = slices[{whole, axis}];
    std::ranges::sort(pieces, {}, start);
    Shape sizes;
    int64_t end = 0;
    for (const Term* piece : pieces)
      end = start(piece) == end ? end + sizes.emplace_back(piece->shape[axis]) : -1;
    if (end != whole->shape[axis] || pieces.size() > kMostJoined) continue;
    draft.node_name = pieces[0]->node->name;
    const DraftNode& split =
        *draft.add("split", {latest(whole)}, fmt::format("dim: {}, sizes: {}", axis, to_string(sizes)))->node;
    for (size_t i = 0; i < pieces.size(); ++i) replace(pieces[i], split.outputs[i]);
  }
}

}  // namespace opcost::onnx
