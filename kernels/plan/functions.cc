#include "kernels/plan/functions.h"

#include <algorithm>
#include <vector>

namespace tensorwire::plan {
namespace {

int ExpandReshape(const Arguments& arguments, Builder& builder) {
  return builder.View(Node::Kind::kReshape, arguments.WithExtents(arguments.Value("x"), "shape"));
}

int ExpandBroadcast(const Arguments& arguments, Builder& builder) {
  return builder.View(Node::Kind::kBroadcast, arguments.WithExtents(arguments.Value("x"), "shape"));
}

int ExpandTranspose(const Arguments& arguments, Builder& builder) {
  return builder.View(Node::Kind::kTranspose, {arguments.Value("x")}, arguments.AxisList("axes"));
}

int ExpandTake(const Arguments& arguments, Builder& builder) {
  const Axes axis = arguments.OneAxis();
  const int x = axis ? arguments.Value("x") : builder.Flatten(arguments.Value("x"));
  return builder.View(Node::Kind::kTake, {x, arguments.Indices("indices")},
                      axis ? axis : Axes{{0}});
}

int ExpandClip(const Arguments& arguments, Builder& builder) {
  const int x = arguments.Value("x");
  const bool low = arguments.Has("min");
  const bool high = arguments.Has("max");
  if (low && high)
    return builder.Apply("clip", {x, arguments.Value("min"), arguments.Value("max")});
  if (low) return builder.Apply("maximum", {x, arguments.Value("min")});
  return high ? builder.Apply("minimum", {x, arguments.Value("max")}) : x;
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

}  // namespace tensorwire::plan
