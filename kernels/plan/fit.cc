#include "kernels/plan/fit.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/layout.h"

namespace tensorwire::plan {
namespace {

// The most ops that are looked through, which keeps planning linear in the program.
constexpr int kDeepest = 5;

AxisSet SummedAxes(const Shape& shape, const Shape& like) {
  const std::size_t missing = shape.size() - like.size();
  AxisSet axes;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    axes[d] = shape[d] != (d < missing ? 1 : like[d - missing]);
  }
  return axes;
}

bool Applies(const Term& term, std::string_view op) {
  return term.op != nullptr && term.op->traits.name == op;
}

// Takes apart a part that is a multiple of a sum, as that of `s` is after `x / (2 * s)`.
class Summands {
 public:
  Summands(CallSite& site, const Shape& like) : site_(site), graph_(site.graph()), like_(like) {}

  // The values whose fit is the term, in float32 or float64.
  std::optional<Value> Of(int id, int depth = kDeepest) {
    if (std::optional<Value> values = OfSum(graph_[id])) return values;
    const Term term = graph_[id];  // A copy, since the graph grows.
    if (depth == 0 || term.operands.empty() || term.IsArray()) return std::nullopt;
    int first = term.operands.front();
    int second = term.operands.back();
    if (term.kind == Term::Kind::kCast) {
      return term.dtype == DType::kFloat64 ? Of(first, depth - 1) : std::nullopt;
    }
    const bool scales = Applies(term, "multiply");
    if (!scales && !Applies(term, "add") && !Applies(term, "negative")) return std::nullopt;
    if (scales && IsKnownAtOnce(first)) std::swap(first, second);
    if (scales && !IsKnownAtOnce(second)) return std::nullopt;

    const std::optional<Value> values = Of(first, depth - 1);
    if (!values || site_.DTypeOf(*values) != term.dtype) return std::nullopt;
    if (scales) return Value{graph_.Apply(*term.op, {values->term, second}), values->shape};
    if (term.operands.size() == 1) return site_.Apply("negative", {*values});
    const std::optional<Value> others = Of(second, depth - 1);
    if (!others || others->shape != values->shape || site_.DTypeOf(*others) != term.dtype) {
      return std::nullopt;
    }
    return site_.Apply("add", {*values, *others});
  }

 private:
  // Undoes CallSite::Sum.
  std::optional<Value> OfSum(const Term& term) const {
    const bool narrows = term.kind == Term::Kind::kCast && term.dtype == DType::kFloat32;
    if (!narrows && !Applies(term, "round_compensated")) return std::nullopt;
    const Term& fold = graph_[term.operands[0]];
    const std::string_view accumulator = narrows ? "sum" : "compensated_sum";
    if (fold.kind != Term::Kind::kFold || fold.accumulator->traits.name != accumulator) {
      return std::nullopt;
    }
    int values = fold.operands[0];
    if (narrows && graph_[values].kind == Term::Kind::kCast) values = graph_[values].operands[0];
    const FoldDomain& domain = graph_.DomainOf(term.operands[0]);
    if (graph_[values].dtype != term.dtype || domain.running ||
        BroadcastShapes(domain.shape, like_) != domain.shape ||
        domain.axes != SummedAxes(domain.shape, like_)) {
      return std::nullopt;
    }
    return Value{values, domain.shape};
  }

  // Whether it needs no stage before it. A factor that did would cost its sum another pass.
  bool IsKnownAtOnce(int id) const {
    const Term& term = graph_[id];
    return !term.IsArray() && term.source == kNone && term.depth <= kDeepest &&
           std::ranges::all_of(term.operands, [&](int each) { return IsKnownAtOnce(each); });
  }

  CallSite& site_;
  TermGraph& graph_;
  const Shape& like_;
};

// Where the values do not vary along the axes, a product stands for the fold.
Value SumAlong(CallSite& site, const Value& values, AxisSet axes) {
  const DType dtype = site.DTypeOf(values);
  const Shape& own = site.graph().ShapeOf(values.term);
  const std::size_t missing = values.shape.size() - std::min(own.size(), values.shape.size());
  double count = 1;
  for (std::size_t d = 0; d < values.shape.size(); ++d) {
    if (!axes[d]) continue;
    if (d >= missing && own[d - missing] != 1) return site.Sum(values, axes);
    count *= static_cast<double>(values.shape[d]);
  }
  if (axes.none()) return values;
  if (count == 0 || (dtype != DType::kFloat32 && dtype != DType::kFloat64)) {
    return site.Sum(values, axes);
  }
  return site.Apply("multiply", {{values.term}, site.Constant(dtype, count)});
}

}  // namespace

// Parts of one shape and dtype are added first, so that they take one fold. A part that is a sum
// already joins in, if there is another of its kind.
absl::StatusOr<Value> Fit(CallSite& site, const Values& parts, const Shape& like) {
  using Kind = std::pair<Shape, DType>;
  const auto kind_of = [&](const Value& value) { return Kind(value.shape, site.DTypeOf(value)); };
  std::vector<std::pair<Value, Value>> forms;  // Of each part: as it is, and as summands.
  absl::flat_hash_map<Kind, int> counts;
  for (const Value& part : parts) {
    std::optional<Shape> both = BroadcastShapes(part.shape, like);
    if (!both) return absl::InternalError("a cotangent does not broadcast with its value");
    const Value repeated = {part.term, *std::move(both)};
    const bool may_join = parts.size() > 1 && repeated.shape == like;
    forms.emplace_back(repeated,
                       may_join ? Summands(site, like).Of(part.term).value_or(repeated) : repeated);
    if (parts.size() > 1) ++counts[kind_of(forms.back().second)];
  }

  absl::flat_hash_map<Kind, std::size_t> places;
  Values groups;
  for (const auto& [whole, summands] : forms) {
    const Value& part = parts.size() > 1 && counts[kind_of(summands)] > 1 ? summands : whole;
    const auto [place, is_new] = places.try_emplace(kind_of(part), groups.size());
    if (is_new) {
      groups.push_back(part);
    } else {
      groups[place->second] = site.Apply("add", {groups[place->second], part});
    }
  }

  std::optional<Value> total;
  for (const Value& group : groups) {
    const Value sum = SumAlong(site, group, SummedAxes(group.shape, like));
    const Value fitted = site.Cast({sum.term, like}, site.ResultDType(0));
    total = total ? site.Apply("add", {*total, fitted}) : fitted;
  }
  return total ? *total : Value{site.Constant(site.ResultDType(0), 0).term, like};
}

}  // namespace tensorwire::plan
