#include "kernels/lang/functions.h"

#include <algorithm>
#include <vector>

namespace tensorwire::lang {
namespace {

int ExpandReshape(const Arguments& arguments, ir::Builder& builder) {
  return builder.View(ir::Node::Kind::kReshape,
                      arguments.WithExtents(arguments.Value("x"), "shape"));
}

int ExpandBroadcast(const Arguments& arguments, ir::Builder& builder) {
  return builder.View(ir::Node::Kind::kBroadcast,
                      arguments.WithExtents(arguments.Value("x"), "shape"));
}

int ExpandTranspose(const Arguments& arguments, ir::Builder& builder) {
  return builder.View(ir::Node::Kind::kTranspose, {arguments.Value("x")},
                      arguments.AxisList("axes"));
}

int ExpandTake(const Arguments& arguments, ir::Builder& builder) {
  const ir::Axes axis = arguments.OneAxis();
  const int x = axis ? arguments.Value("x") : builder.Flatten(arguments.Value("x"));
  return builder.View(ir::Node::Kind::kTake, {x, arguments.Indices("indices")},
                      axis ? axis : ir::Axes{{0}});
}

// As in NumPy, an integer number that is too far out to limit x need not fit in its dtype.
int ExpandClip(const Arguments& arguments, ir::Builder& builder) {
  const int x = arguments.Value("x");
  const auto limit = [&](std::string_view name, int (ir::Builder::*into_range)(int, DType)) {
    const int node = arguments.Value(name);
    const bool may_not_fit = builder.IsNumber(node) && builder.IsInteger(node) &&
                             !builder.IsNumber(x) && builder.IsInteger(x);
    return may_not_fit ? (builder.*into_range)(node, builder.DTypeOf(x)) : node;
  };
  ir::NodeList operands = {x};
  if (arguments.Has("min")) operands.push_back(limit("min", &ir::Builder::RaiseInto));
  if (arguments.Has("max")) operands.push_back(limit("max", &ir::Builder::LowerInto));
  if (operands.size() == 1) return x;
  if (operands.size() == 3) return builder.Apply("clip", operands);
  return builder.Apply(arguments.Has("min") ? "maximum" : "minimum", operands);
}

}  // namespace

std::span<const Function> AllFunctions() {
  static const std::vector<Function> functions = [] {
    std::vector<Function> all = {
        {"reshape", "x, shape", &ExpandReshape,
         "The same elements in another shape; one extent may be -1"},
        {"broadcast_to", "x, shape", &ExpandBroadcast, "x repeated to a shape"},
        {"transpose", "x, axes?", &ExpandTranspose,
         "x with its axes reordered, by default reversed"},
        {"take", "x, indices, axis?", &ExpandTake, "The elements at some indices along an axis"},
        {"clip", "x, min?, max?", &ExpandClip, "x limited to a range; either end may be left out"},
    };
    for (const auto group : {Reductions(), Sources()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return functions;
}

const Function* FindFunction(std::string_view name) {
  const auto found = std::ranges::find(AllFunctions(), name, &Function::name);
  return found != AllFunctions().end() ? &*found : nullptr;
}

}  // namespace tensorwire::lang
