// The sum of a cotangent's parts, in as few folds as their shapes allow.

#pragma once

#include <absl/status/statusor.h>

#include "kernels/plan/intrinsic.h"

namespace tensorwire::plan {

// Each part is repeated along the axes that only `like` has, and summed along those that only the
// part has. The parts have the dtype of the site's first result.
absl::StatusOr<Value> Fit(CallSite& site, const Values& parts, const Shape& like);

}  // namespace tensorwire::plan
