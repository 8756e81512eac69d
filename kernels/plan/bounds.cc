#include "kernels/plan/bounds.h"

#include <algorithm>
#include <vector>

#include "core/layout.h"
#include "core/status.h"

namespace tensorwire::plan {
namespace {

absl::Status CheckBounds(DType dtype, const TensorArgument& tensor,
                         std::span<const std::size_t> buffer_bytes) {
  TW_ASSIGN_OR_RETURN(const std::size_t needed, CheckedByteSize(dtype, tensor.shape));
  const View& view = tensor.view;
  const char* const buffer = tensor.resident ? "resident tensor" : "payload";
  if (view.buffer < 0 || view.buffer >= std::ssize(buffer_bytes)) {
    return InvalidArgument("it names %s %d, but the request has %d", buffer,
                           static_cast<unsigned>(view.buffer), buffer_bytes.size());
  }
  const std::size_t bytes = buffer_bytes[view.buffer];
  if (view.strides.empty() && view.offset == 0) {
    // A 0-d view has no strides to give, and may be the first element of many.
    if (bytes == needed || (tensor.resident && tensor.shape.empty() && bytes > needed)) {
      return absl::OkStatus();
    }
    return InvalidArgument("%s shape %s needs %d bytes, but its %s has %d", NameOf(dtype),
                           ToString(tensor.shape), needed, buffer, bytes);
  }
  if (bytes % SizeOf(dtype) != 0) {
    return InvalidArgument("its %s has %d bytes, which is not a whole number of %s elements",
                           buffer, bytes, NameOf(dtype));
  }
  const Strides strides = view.strides.empty() ? RowMajorStrides(tensor.shape) : view.strides;
  TW_ASSIGN_OR_RETURN(const Reach reach, CheckedReach(dtype, tensor.shape, strides));
  const auto elements = static_cast<std::int64_t>(bytes / SizeOf(dtype));
  const bool inside = view.offset >= -reach.lowest && view.offset < elements - reach.highest;
  if (inside || needed == 0) return absl::OkStatus();
  return InvalidArgument(
      "shape %s with strides %s and offset %d reaches outside its %s of %d %s elements",
      ToString(tensor.shape), ToString(strides), view.offset, buffer, elements, NameOf(dtype));
}

absl::Status CheckDestination(DType dtype, const TensorArgument& tensor,
                              std::span<const std::size_t> resident_bytes) {
  TW_RETURN_IF_ERROR(CheckBounds(dtype, tensor, resident_bytes));
  const Strides& strides = tensor.view.strides;
  if (strides.empty() || ElementCount(tensor.shape) == 0 || StridesNest(tensor.shape, strides)) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "shape %s with strides %s may name some element more than once: each stride must clear all "
      "that the smaller ones cover",
      ToString(tensor.shape), ToString(strides));
}

}  // namespace

absl::Status CheckViews(const ir::Program& program, std::span<const Argument> arguments,
                        std::span<const std::size_t> input_bytes, const Residents& residents) {
  std::vector<bool> named(input_bytes.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto* tensor = std::get_if<TensorArgument>(&arguments[i]);
    if (tensor == nullptr) continue;
    const ir::Parameter& parameter = program.parameters[i];
    const absl::Status status =
        CheckBounds(parameter.dtype, *tensor, tensor->resident ? residents.bytes : input_bytes);
    if (!status.ok()) return Within("input " + Quote(parameter.name), status);
    if (!tensor->resident) named[tensor->view.buffer] = true;
  }
  for (std::size_t i = 0; i < residents.destinations.size(); ++i) {
    if (!residents.destinations[i]) continue;
    TensorArgument destination = *residents.destinations[i];
    destination.resident = true;
    const absl::Status status =
        CheckDestination(program.types[program.outputs.at(i)].dtype, destination, residents.bytes);
    if (!status.ok()) return Within(absl::StrFormat("destination %d", i), status);
  }
  // Catches the caller who leaves every tensor's index at its default of 0.
  const auto unnamed = std::ranges::find(named, false);
  if (unnamed == named.end()) return absl::OkStatus();
  return InvalidArgument("no input names payload %d; set each tensor's `payload` to its index",
                         unnamed - named.begin());
}

std::string OutOfRange(std::int64_t index, std::int64_t extent) {
  return absl::StrFormat("index %d is out of range for an axis of extent %d", index, extent);
}

}  // namespace tensorwire::plan
