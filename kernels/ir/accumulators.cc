#include "kernels/ir/accumulators.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "kernels/element_types.h"
#include "kernels/ops/all.h"

namespace tensorwire::ir {
namespace {

template <template <class> class Template, class T>
void Describe(int id, std::vector<Accumulator>& all) {
  using A = Template<T>;
  if constexpr (A::kTakes) {
    static_assert(alignof(typename A::State) <= 8);
    const auto empty = A::Result(A::Empty());
    all.push_back({id, A::kTraits, ops::kDTypeFor<T>, std::nullopt, sizeof(typename A::State),
                   Scalar::Of(ops::kDTypeFor<std::remove_const_t<decltype(empty)>>, empty)});
    if constexpr (requires { typename A::Second; })
      all.back().second = ops::kDTypeFor<typename A::Second>;
  }
}

template <template <class> class Template, class... Types>
void DescribeEach(int id, ops::TypeList<Types...> /*types*/, std::vector<Accumulator>& all) {
  (Describe<Template, Types>(id, all), ...);
}

}  // namespace

std::span<const Accumulator> AllAccumulators() {
  // Never destroyed, since other threads may use one while the process exits.
  static const auto* const kAll =
      []<template <class> class... Templates>(ops::AccumulatorList<Templates...>) {
        auto* all = new std::vector<Accumulator>;
        int id = 0;
        (DescribeEach<Templates>(id++, ops::ElementTypes{}, *all), ...);
        return all;
      }(ops::AllAccumulators{});
  return *kAll;
}

const Accumulator& AccumulatorNamed(std::string_view name, DType values) {
  for (const Accumulator& accumulator : AllAccumulators()) {
    if (accumulator.values == values && accumulator.traits.name == name) return accumulator;
  }
  std::abort();
}

}  // namespace tensorwire::ir
