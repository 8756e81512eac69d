// Elementwise expressions over views of buffers, not yet given to a stage.
//
// A term has no shape. The strides of its loads line up with the last dimensions of whatever shape
// it is evaluated over, and are 0 where they are missing. So broadcasting changes no term, and any
// other view of an expression is the same expression over other loads.

#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "kernels/plan/stage.h"

namespace tensorwire::plan {

struct Term {
  Instruction::Kind kind;
  DType dtype;
  const ir::Op* op = nullptr;
  ir::NodeList operands = {};  // Earlier terms.
  View view = {};              // Of a load. Of a gather, the buffer alone.
  ir::Scalar scalar = {};
};

struct Value {
  int term;
  Shape shape = {};
};

class Graph {
 public:
  const Term& operator[](int term) const { return terms_[term]; }
  std::size_t size() const { return terms_.size(); }

  int Add(Term term);
  int Constant(const ir::Scalar& scalar);
  int Integer(std::int64_t value) { return Constant(ir::ScalarFrom(value)); }
  int Cast(int term, DType dtype);
  // The operands have the dtypes that the op computes in.
  int Apply(const ir::Op& op, ir::NodeList operands);
  int Apply(std::string_view op, ir::NodeList operands);

  // No strides means row-major.
  Value Load(DType dtype, const Shape& shape, View view);
  // The element of a buffer, or of kIota, that the int64 `offset` names.
  int Gather(DType dtype, int buffer, int offset);

  // All that `roots` are made of, in the order of evaluation.
  std::vector<int> Reachable(std::span<const int> roots) const;

  // The same expression, with each load replaced. `replace` gets a stride for each dimension.
  int ReplaceLoads(const Value& value, absl::FunctionRef<int(DType, View)> replace);

 private:
  std::vector<Term> terms_;
};

// With a stride for each of `rank` dimensions.
View Padded(View view, std::size_t rank);

}  // namespace tensorwire::plan
