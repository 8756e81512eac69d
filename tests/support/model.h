// Arrays of long doubles, worked on one element at a time. It shares no code with the planner.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <tensorwire/tensor.h>

namespace tensorwire::testing {

struct Model {
  static Model Of(const TensorView& view);
  static Model Generate(const Shape& shape,
                        const std::function<long double(const Shape&)>& element);

  // Broadcasts: the index may have more dimensions, and be anything where the extent is 1.
  long double At(const Shape& index) const;

  Shape shape;
  std::vector<long double> values;
};

// `name` is that of a reduction, or "cumsum". `axes` are sorted, and the result keeps them.
Model ReduceModel(const std::string& name, const Model& x, const Shape& axes);

// Whether each element is the model's, rounded to its dtype, or else within `ulps` of that dtype,
// counted at the larger of the element and `scale`.
::testing::AssertionResult Agrees(const Tensor& got, const Model& want, double ulps = 0,
                                  double scale = 0);

}  // namespace tensorwire::testing
