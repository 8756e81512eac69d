// Tensors put together from several others.

#include <array>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>

#include "kernels/lang/functions.h"

namespace tensorwire::lang {
namespace {

// Gives the parts the dtype of the join: the one asked for, or else the one in which they meet.
void CastParts(ir::ValueList& parts, const Arguments& arguments, ir::Builder& builder) {
  std::vector<ir::ValueType> types;
  types.reserve(parts.size());
  for (const ir::ValueId part : parts) types.push_back(builder.TypeOf(part));
  const DType dtype = arguments.GivenDType().value_or(ir::CommonDType(types));
  for (ir::ValueId& part : parts) {
    const DType own = builder.DTypeOf(part);
    if (builder.IsNumber(part) ? KindOf(own) > KindOf(dtype) : !ir::CastsWithinKind(own, dtype)) {
      builder.Fail(absl::StrFormat("%s of %s cannot have dtype %s; cast that part first",
                                   arguments.function(), NameOf(own), NameOf(dtype)));
      return;
    }
    part = builder.CastToTensor(part, dtype);
  }
}

ir::ValueId ExpandConcat(const Arguments& arguments, ir::Builder& builder) {
  ir::ValueList parts = arguments.Parts("arrays");
  CastParts(parts, arguments, builder);
  if (arguments.IsNone("axis")) {
    for (ir::ValueId& part : parts) part = builder.Flatten(part);
  }
  return builder.Add(ir::node::Concat{arguments.OneAxis().value_or(0)}, std::move(parts));
}

// NumPy makes an array of each part first, so here a number does not yield to a tensor's dtype.
ir::ValueId ExpandStack(const Arguments& arguments, ir::Builder& builder) {
  ir::ValueList parts = arguments.Parts("arrays");
  for (ir::ValueId& part : parts) part = builder.CastToTensor(part, builder.DTypeOf(part));
  CastParts(parts, arguments, builder);
  return builder.Add(ir::node::Stack{arguments.OneAxis().value_or(0)}, std::move(parts));
}

}  // namespace

std::span<const Function> Joins() {
  constexpr std::string_view kParameters = "arrays, axis?, *, dtype?";
  static constexpr auto kFunctions = std::to_array<Function>({
      {"concat", kParameters, &ExpandConcat,
       "A tuple of tensors joined along an axis, by default 0; with None, flattened first"},
      {"concatenate", kParameters, &ExpandConcat, "The same as concat"},
      {"stack", kParameters, &ExpandStack,
       "A tuple of tensors of one shape joined along a new axis, by default 0"},
  });
  return kFunctions;
}

}  // namespace tensorwire::lang
