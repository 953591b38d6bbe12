#include "graph/onnx/algebra.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace opcost::onnx {
namespace {

/// A constant that reads `x` at another point, which `move` makes from its own.
template <class Move>
Term* moved(Draft& draft, Term* x, const Shape& shape, const Shape& core, const Move& move) {
  return derive(draft, x->type, shape, core, {x},
                [move, from = Shape()](const Tables& tables, const Shape& point) mutable {
                  from = point;
                  move(from, point);
                  return tables[0]->at(from);
                });
}

/// Unlike broadcast(), it keeps a size of 0.
Shape broadcast_shapes(Shape a, Shape b) {
  const size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  Shape result = broadcast(a, b);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (a[axis] == 0 || b[axis] == 0) result[axis] = 0;
  }
  return result;
}

Shape without_units(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Term* reshape_constant(Draft& draft, Term* x, const Shape& shape) {
  const Shape& old_core = x->constant->core;
  Shape core = count_of(old_core) == 1 ? Shape(shape.size(), 1) : shape;
  if (without_units(x->shape) == without_units(shape)) {
    for (size_t from = 0, to = 0; to < shape.size(); ++to) {
      if (shape[to] == 1) continue;
      while (x->shape[from] == 1) ++from;
      core[to] = old_core[from++];
    }
  }
  if (count_of(core) == count_of(old_core)) {
    return derive(draft, x->type, shape, core, {x}, [](const Tables& tables, const Shape&) {
      return tables[0]->values[tables[1]->values.size()];
    });
  }
  return derive(draft, x->type, shape, core, {x}, [old = x->shape](const Tables& tables, const Shape&) {
    Shape from(old.size());
    auto offset = std::ssize(tables[1]->values);
    for (size_t axis = old.size(); axis-- > 0; offset /= old[axis]) from[axis] = offset % old[axis];
    return tables[0]->at(from);
  });
}

int64_t checked_index(double index, int64_t size) {
  const int64_t whole = to_integer(index);
  if (whole < -size || whole >= size) reject("index {} is outside an axis of {}", whole, size);
  return whole < 0 ? whole + size : whole;
}

Term* gather_constant(Draft& draft, Term* x, Term* indices, size_t axis) {
  const auto first = static_cast<ptrdiff_t>(axis);
  const auto rank = static_cast<ptrdiff_t>(indices->rank());
  return derive(draft, x->type, with_axis_replaced(x->shape, axis, indices->shape),
                with_axis_replaced(x->constant->core, axis, indices->constant->core), {x, indices},
                [=, size = x->shape[axis], from = Shape()](const Tables& tables, const Shape& point) mutable {
                  from.assign(point.begin(), point.begin() + first + rank);
                  const int64_t index = checked_index(tables[1]->at(from), size);
                  from.resize(first);
                  from.push_back(index);
                  from.insert(from.end(), point.begin() + first + rank, point.end());
                  return tables[0]->at(from);
                });
}

/// The slice that indices with even steps amount to, or null.
Term* as_slice(Draft& draft, Term* x, Term* indices, size_t axis) {
  const Table* table = indices->constant == nullptr ? nullptr : draft.evaluator.find(*indices->constant);
  if (table == nullptr || table->shape != indices->shape || table->values.empty()) return nullptr;
  Shape places;
  for (const double index : table->values) places.push_back(checked_index(index, x->shape[axis]));
  const int64_t step = places.size() == 1 ? 1 : places[1] - places[0];
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(places, is_uneven) != places.end()) return nullptr;
  return reshape(draft, slice(draft, x, axis, places[0], std::ssize(places), step),
                 with_axis_replaced(x->shape, axis, indices->shape));
}

/// Addition, subtraction, multiplication or division with a number as `other`, or null.
Term* with_number(Draft& draft, std::string_view op, Term* x, Term* other) {
  const std::optional<double> number = draft.number(other);
  if (!number || x->constant != nullptr || broadcast(x->shape, other->shape) != x->shape) return nullptr;
  const bool adds = op == "add" || op == "sub";
  if (*number == (adds ? 0 : 1)) return x;
  if (other->elements() > 1 || (op == "div" && (*number == 0 || !is_real(x->type)))) return nullptr;
  const double inverse = adds ? -*number : 1 / *number;
  return draft.add(adds ? "add" : "mul", {x},
                   "other: " + float_text(op == "sub" || op == "div" ? inverse : *number));
}

/// Operands without the repeats that broadcasting against the others gives anyway.
Terms unexpanded(Draft& draft, Terms operands) {
  Shape given;
  for (const Term* operand : operands) {
    if (operand->constant == nullptr && !operand->is("expand")) given = broadcast(given, operand->shape);
  }
  for (Term*& operand : operands) {
    if (broadcast(given, operand->shape) == given)
      operand = operand->is("expand") ? operand->input() : core_of(draft, operand);
  }
  return operands;
}

double combine(std::string_view op, double total, double value) {
  if (op == "max") return std::max(total, value);
  if (op == "min") return std::min(total, value);
  return op == "product" ? total * value : total + value;
}

}  // namespace

bool are_constant(const Terms& terms) {
  return std::ranges::all_of(terms, [](const Term* term) { return term->constant != nullptr; });
}

Term* derive(Draft& draft, Element type, const Shape& shape, const Shape& core, const Terms& sources,
             Constant::Rule rule) {
  Constant constant{.type = type, .core = count_of(shape) == 0 ? shape : core, .rule = std::move(rule)};
  for (const Term* source : sources) {
    if (source->constant == nullptr) throw Unsupported{};
    constant.sources.push_back(source->constant);
    constant.is_learned |= source->constant->is_learned && is_real(type);
  }
  return draft.add_constant(shape, std::move(constant));
}

Term* filled(Draft& draft, Element type, const Shape& shape, double value) {
  return derive(draft, type, shape, Shape(shape.size(), 1), {},
                [value](const Tables&, const Shape&) { return value; });
}

Term* listed(Draft& draft, Element type, std::vector<double> values) {
  const Shape shape = {std::ssize(values)};
  return derive(draft, type, shape, shape, {},
                [values = std::move(values)](const Tables&, const Shape& point) { return values[point[0]]; });
}

Term* positions(Draft& draft, const Shape& shape, size_t axis) {
  return derive(draft, Element::int64, shape, with_axis_replaced(Shape(shape.size(), 1), axis, {shape[axis]}),
                {}, [axis](const Tables&, const Shape& point) { return static_cast<double>(point[axis]); });
}

Term* triangle(Draft& draft, const Shape& shape, double diagonal, bool upper) {
  return derive(draft, Element::boolean, shape, shape, {}, [=](const Tables&, const Shape& point) {
    const auto own = static_cast<double>(point[1] - point[0]);
    return (upper ? own >= diagonal : own <= diagonal) ? 1.0 : 0;
  });
}

Term* core_of(Draft& draft, Term* x) {
  if (x->constant == nullptr || x->constant->core == x->shape) return x;
  return moved(draft, x, x->constant->core, x->constant->core, [](Shape&, const Shape&) {});
}

Term* frozen(Draft& draft, Term* x) {
  if (!x->constant->is_learned) return x;
  Constant constant = *x->constant;
  constant.is_learned = false;
  return draft.add_constant(x->shape, std::move(constant));
}

Term* reshape(Draft& draft, Term* x, const Shape& shape) {
  if (x->shape == shape) return x;
  if (x->constant == nullptr) return draft.add("reshape", {x}, "shape: " + to_string(shape));
  if (count_of(shape) != x->elements())
    reject("the input {} does not fill the shape {}", to_string(x->shape), to_string(shape));
  return reshape_constant(draft, x, shape);
}

Term* transpose(Draft& draft, Term* x, const Axes& order) {
  if (!std::ranges::is_permutation(order, all_axes(x->rank())))
    reject("perm must name each of the input's {} axes once", x->rank());
  const auto turned = [&](const Shape& sizes) {
    Shape result;
    for (const size_t axis : order) result.push_back(sizes[axis]);
    return result;
  };
  Axes longer = order;
  std::erase_if(longer, [&](size_t axis) { return x->shape[axis] == 1; });
  if (std::ranges::is_sorted(longer)) return reshape(draft, x, turned(x->shape));
  if (x->constant == nullptr)
    return draft.add("transpose", {x}, "perm: " + to_string(Shape(order.begin(), order.end())));
  Constant constant =
      *moved(draft, x, turned(x->shape), turned(x->constant->core), [order](Shape& from, const Shape& point) {
         for (size_t axis = 0; axis < order.size(); ++axis) from[order[axis]] = point[axis];
       })->constant;
  if (x->rank() == 2) constant.transpose_of = x->constant;
  return draft.add_constant(turned(x->shape), std::move(constant));
}

Term* swap_axes(Draft& draft, Term* x, size_t a, size_t b) {
  if (std::max(a, b) >= x->rank()) reject("the input {} has too few axes", to_string(x->shape));
  Axes order = all_axes(x->rank());
  std::swap(order[a], order[b]);
  return transpose(draft, x, order);
}

Term* slice(Draft& draft, Term* x, size_t axis, int64_t start, int64_t count, int64_t step) {
  if (count == 1) step = 1;
  if (count == x->shape[axis] && step == 1) return x;
  const Shape shape = with_axis_replaced(x->shape, axis, {count});
  if (count == 0) return filled(draft, x->type, shape, 0);
  if (x->constant != nullptr) {
    Shape core = x->constant->core;
    core[axis] = std::min(core[axis], count);
    return moved(draft, x, shape, core,
                 [=](Shape& from, const Shape& point) { from[axis] = start + point[axis] * step; });
  }
  const int64_t last = start + (count - 1) * step;
  if (step < 0)
    return draft.add("flip", {slice(draft, x, axis, last, count, -step)}, fmt::format("dim: {}", axis));
  return draft.add("slice", {x},
                   fmt::format("dim: {}, start: {}, end: {}, step: {}", axis, start, last + 1, step));
}

Term* concat(Draft& draft, Terms pieces, size_t axis) {
  Term* first = pieces[0];
  std::erase_if(pieces, [&](const Term* piece) { return piece->elements() == 0; });
  if (pieces.size() <= 1) return pieces.empty() ? first : pieces[0];
  if (!are_constant(pieces)) {
    if (pieces.size() <= kMostJoined) return draft.add("concat", pieces, fmt::format("dim: {}", axis));
    throw Unsupported{fmt::format("of over {} tensors", kMostJoined)};
  }
  Shape core(pieces[0]->rank(), 1);
  Shape starts = {0};
  for (const Term* piece : pieces) {
    if (axis >= std::min(piece->rank(), core.size()) ||
        with_axis_replaced(piece->shape, axis, {}) != with_axis_replaced(pieces[0]->shape, axis, {}))
      reject("shapes {} and {} differ off axis {}", to_string(pieces[0]->shape), to_string(piece->shape),
             axis);
    core = broadcast(core, with_axis_replaced(piece->constant->core, axis, {1}));
    starts.push_back(starts.back() + piece->shape[axis]);
  }
  core[axis] = starts.back();
  return derive(draft, first->type, with_axis_replaced(pieces[0]->shape, axis, {core[axis]}), core, pieces,
                [=, from = Shape()](const Tables& tables, const Shape& point) mutable {
                  const auto piece = std::ranges::upper_bound(starts, point[axis]) - starts.begin() - 1;
                  from = point;
                  from[axis] -= starts[piece];
                  return tables[piece]->at(from);
                });
}

Term* expand(Draft& draft, Term* x, const Shape& shape) {
  count_of(shape);
  const Shape full = broadcast_shapes(x->shape, shape);
  if (count_of(full) == x->elements()) return reshape(draft, x, full);
  if (count_of(full) == 0) return filled(draft, x->type, full, 0);
  if (x->constant == nullptr) return draft.add("expand", {x}, "shape: " + to_string(full));
  return moved(draft, x, full, broadcast(x->constant->core, Shape(full.size(), 1)),
               [](Shape&, const Shape&) {});
}

Term* gather(Draft& draft, Term* x, Term* indices, size_t axis) {
  if (axis >= x->rank()) reject("the input {} has no axis {}", to_string(x->shape), axis);
  if (is_real(indices->type)) reject("its indices are {}, not whole numbers", element_name(indices->type));
  // A learned table stays one, so that training finds its gradient.
  const bool is_table = x->constant != nullptr && is_real(x->type) && axis == 0 && indices->rank() > 0 &&
                        (x->constant->is_learned || indices->constant == nullptr);
  if (!is_table && are_constant({x, indices})) return gather_constant(draft, x, indices, axis);
  if (Term* sliced = is_table ? nullptr : as_slice(draft, x, indices, axis)) return sliced;
  const Shape shape = with_axis_replaced(x->shape, axis, indices->shape);
  if (count_of(shape) == 0) return filled(draft, x->type, shape, 0);
  if (indices->constant != nullptr) {
    indices = fold(
        draft, Element::int64, {indices}, [](const Operands& o) { return o.a < 0 ? o.a + o.value : o.a; },
        static_cast<double>(x->shape[axis]));
  }
  if (!is_table) return draft.add("index_select", {x, indices}, fmt::format("dim: {}", axis));
  const int64_t width = x->elements() / std::max<int64_t>(1, x->shape[0]);
  return reshape(draft,
                 draft.add("embedding", {indices},
                           fmt::format("num_embeddings: {}, embedding_dim: {}", x->shape[0], width),
                           {{"weight", reshape(draft, x, {x->shape[0], width})}}),
                 shape);
}

Term* cast(Draft& draft, Term* x, Element type) {
  if (x->type == type) return x;
  if (x->constant != nullptr) return fold(draft, type, {x}, [](const Operands& o) { return o.a; });
  if (type == Element::boolean) return apply(draft, "not_equal", x, 0);
  if (is_real(x->type) && is_real(type) && type != Element::fp64) {
    draft.notes.insert("Casts between floating types are left out: all is costed in the model's type.");
    return x;
  }
  if (!is_whole(type) && (!is_real(type) || type == Element::fp64) && x->type != Element::boolean)
    draft.gaps.insert("to " + element_name(type));
  Term* result =
      is_real(type) || is_real(x->type) ? draft.stored_as(x, is_whole(type) ? DType::int64 : kModelType) : x;
  if (result == x) result = draft.alias(x);
  result->type = type;
  return result;
}

Term* fold(Draft& draft, Element type, const Terms& operands, double (*function)(const Operands&),
           double value) {
  if (!are_constant(operands)) throw Unsupported{};
  Shape shape;
  Shape core;
  for (const Term* operand : operands) {
    shape = broadcast_shapes(shape, operand->shape);
    core = broadcast_shapes(core, operand->constant->core);
  }
  return derive(draft, type, shape, core, operands, [=](const Tables& tables, const Shape& point) {
    const auto operand = [&](size_t index) {
      return index + 1 < tables.size() ? tables[index]->at(point) : 0;
    };
    return function({operand(0), operand(1), operand(2), value});
  });
}

Term* apply(Draft& draft, std::string_view op, Terms operands) {
  const bool compares = op.starts_with("less") || op.ends_with("equal");
  const Element type = compares ? Element::boolean : operands.back()->type;
  if (are_constant(operands)) {
    Term* result = fold(draft, type, operands, primitive_named(op).reference);
    // Tables of angles are stored as weights are, but nobody learns them.
    return op == "sin" || op == "cos" ? frozen(draft, result) : result;
  }
  const bool commutes = op == "add" || op == "mul";
  if (commutes && operands[0]->constant != nullptr) std::swap(operands[0], operands[1]);
  if (commutes || op == "sub" || op == "div") {
    if (Term* result = with_number(draft, op, operands[0], operands[1])) return result;
  }
  Term* result = draft.add(op, unexpanded(draft, std::move(operands)));
  result->type = type;
  return op == "div" && !is_real(type) ? draft.stored_as(result, DType::int64) : result;
}

Term* apply(Draft& draft, std::string_view op, Term* x, double other) {
  return apply(draft, op, {x, filled(draft, x->type, {}, other)});
}

Term* power(Draft& draft, Term* x, double exponent) {
  if (exponent == 1) return x;
  if (x->constant != nullptr) return fold(draft, x->type, {x}, primitive_named("pow").reference, exponent);
  return exponent == 0.5 ? apply(draft, "sqrt", {x})
                         : draft.add("pow", {x}, "exponent: " + float_text(exponent));
}

Term* reduce(Draft& draft, std::string_view op, Term* x, const Axes& axes) {
  Shape kept = x->shape;
  Shape within(x->rank(), 1);
  for (const size_t axis : axes) within[axis] = std::exchange(kept[axis], 1);
  if (kept == x->shape) return x;
  if (x->elements() == 0) throw Unsupported{"on an empty tensor"};
  if (x->constant == nullptr && op != "product")
    return draft.add(op, {x},
                     fmt::format("dim: {}, keepdim: true", to_string(Shape(axes.begin(), axes.end()))));
  // Written out in full, so that the evaluator's limit covers the work.
  Term* full = moved(draft, x, x->shape, x->shape, [](Shape&, const Shape&) {});
  return derive(draft, x->type, kept, kept, {full}, [=](const Tables& tables, const Shape& point) {
    Shape from = point;
    double total = tables[0]->at(from);
    for (Shape step(point.size()); advance(step, within);) {
      std::ranges::transform(point, step, from.begin(), std::plus{});
      total = combine(op, total, tables[0]->at(from));
    }
    return op == "mean" ? total / static_cast<double>(element_count(within)) : total;
  });
}

}  // namespace opcost::onnx
