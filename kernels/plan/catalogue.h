// The ops of kernels/ops/all.h, as data.

#pragma once

#include <optional>
#include <span>
#include <string_view>

#include <tensorwire/dtype.h>

#include "kernels/ops/traits.h"
#include "kernels/plan/scalar.h"

namespace tensorwire::plan {

struct Op {
  int id;  // Its place in ops::AllOps.
  ops::Traits traits;
  // The result's dtype for operands of `dtype`. Nothing if the op does not compute in that dtype.
  std::optional<DType> (*result)(DType dtype);
  // Applies the op on the host, to operands that are all bool, int64 or float64 and that it
  // computes in.
  Scalar (*apply)(std::span<const Scalar> operands);
};

std::span<const Op> Catalogue();

// By name or alias. Null if there is none.
const Op* FindOp(std::string_view name);

// The dtype in which the op computes when its operands all have `dtype`. Nothing if it refuses
// them.
std::optional<DType> ComputeDType(const Op& op, DType dtype);

// The op's error bound in ULP, for operands of a dtype that it accepts.
double MaxUlp(const Op& op, DType dtype);

}  // namespace tensorwire::plan
