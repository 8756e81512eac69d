#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

#include <absl/status/statusor.h>

#include "tensorwire/dtype.h"
#include "tensorwire/shape.h"

namespace tensorwire {

// A number with no dtype of its own: it takes that of the tensor it meets. The unsigned
// alternative is for integers from 2^63 on; a smaller one there means the same as a signed one.
using Number = std::variant<bool, std::int64_t, double, std::uint64_t>;

// Elements in someone else's memory, which must outlive the view.
//
//   std::vector<float> v(6);
//   TensorView flat(v);                               // shape [6]
//   TensorView matrix(v.data(), {2, 3});              // row-major
//   TensorView transposed(v.data(), {3, 2}, {1, 3});  // strides count elements
//   TensorView reversed(&v.back(), {6}, {-1});        // the pointer is to element (0, 0, ...)
template <class Byte>
class BasicView {
  template <class T>
  static constexpr bool kCanPointTo = std::is_const_v<Byte> || !std::is_const_v<T>;
  using Pointer = std::conditional_t<std::is_const_v<Byte>, const void*, void*>;

 public:
  // No strides means row-major.
  BasicView(DType dtype, Pointer data, Shape shape, Strides strides = {})
      : dtype_(dtype),
        data_(static_cast<Byte*>(data)),
        shape_(std::move(shape)),
        strides_(strides.empty() ? RowMajorStrides(shape_) : std::move(strides)) {}

  template <Element T>
    requires kCanPointTo<T>
  BasicView(T* data, Shape shape, Strides strides = {})
      : BasicView(kDTypeOf<T>, data, std::move(shape), std::move(strides)) {}

  // A span, vector or array, as one dimension.
  template <std::ranges::contiguous_range R,
            Element T = std::remove_reference_t<std::ranges::range_reference_t<R>>>
    requires kCanPointTo<T>
  BasicView(R&& range)
      : BasicView(std::ranges::data(range), {static_cast<std::int64_t>(std::ranges::size(range))}) {
  }

  template <class Other>
    requires(std::is_const_v<Byte> && !std::is_const_v<Other>)
  BasicView(const BasicView<Other>& view)
      : BasicView(view.dtype(), view.data(), view.shape(), view.strides()) {}

  DType dtype() const { return dtype_; }
  Byte* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  std::int64_t size() const { return ElementCount(shape_); }

 private:
  DType dtype_;
  Byte* data_;
  Shape shape_;
  Strides strides_;
};

using TensorView = BasicView<const std::byte>;
using MutableTensorView = BasicView<std::byte>;

// A row-major tensor that owns its elements. It moves; CopyOf copies.
class Tensor {
 public:
  // An empty tensor, of shape [0].
  explicit Tensor(DType dtype) : dtype_(dtype), shape_{0} {}

  // The elements are not initialised. RESOURCE_EXHAUSTED if there is no memory for them.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);
  static absl::StatusOr<Tensor> CopyOf(const TensorView& view);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return ElementCount(shape_); }

  std::span<std::byte> bytes() { return {data_.get(), ByteSize()}; }
  std::span<const std::byte> bytes() const { return {data_.get(), ByteSize()}; }

  // The elements. Asking for a type other than the tensor's own ends the program, with a message.
  template <Element T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(data_.get()), CountOf(kDTypeOf<T>)};
  }
  template <Element T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data_.get()), CountOf(kDTypeOf<T>)};
  }

  // The same, but INVALID_ARGUMENT for another type.
  template <Element T>
  absl::StatusOr<std::span<T>> TryValues() {
    if (dtype_ != kDTypeOf<T>) return WrongDType(kDTypeOf<T>);
    return values<T>();
  }
  template <Element T>
  absl::StatusOr<std::span<const T>> TryValues() const {
    if (dtype_ != kDTypeOf<T>) return WrongDType(kDTypeOf<T>);
    return values<T>();
  }

  TensorView view() const { return {dtype_, data_.get(), shape_}; }
  MutableTensorView mutable_view() { return {dtype_, data_.get(), shape_}; }
  operator TensorView() const { return view(); }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };

  std::size_t ByteSize() const { return static_cast<std::size_t>(size()) * SizeOf(dtype_); }
  std::size_t CountOf(DType asked) const;
  absl::Status WrongDType(DType asked) const;

  DType dtype_;
  Shape shape_;
  std::unique_ptr<std::byte, Free> data_;
};

}  // namespace tensorwire
