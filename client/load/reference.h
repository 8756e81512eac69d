// Running a program here, to know what a server should answer.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "kernels/plan/plan.h"
#include "tensorwire/tensor.h"

namespace tensorwire::load {

class Reference {
 public:
  struct Answer {
    std::vector<Tensor> results;
    double tolerance = 0;  // As for Expected. 0 if every backend gives these bits.
    bool elementwise = false;
  };

  // The program's parameters are vectors, and after them `numbers`.
  Reference(ir::Program program, std::vector<Number> numbers);

  // Runs it on `count` elements of each of `vectors`, from element `first`.
  absl::StatusOr<Answer> Compute(std::span<Tensor> vectors, std::int64_t first,
                                 std::int64_t count) const;

 private:
  const std::unique_ptr<Backend> backend_;
  const ir::Program program_;
  const std::vector<Number> numbers_;
};

}  // namespace tensorwire::load
