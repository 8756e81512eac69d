#include "client/src/destinations.h"

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

absl::Status CheckDestination(const Destination& destination) {
  if (destination.tensor() != nullptr) return absl::OkStatus();
  const MutableTensorView* view = destination.view();
  if (view == nullptr) return InvalidArgument("it is a null pointer");
  TW_RETURN_IF_ERROR(CheckView(*view));
  if (OverlapsItself(*view)) {
    return InvalidArgument("shape %s with strides %s names some element more than once",
                           ToString(view->shape()), ToString(view->strides()));
  }
  return absl::OkStatus();
}

// Whether `result` goes into the destination's present memory.
absl::StatusOr<bool> Fits(const TensorType& result, const Destination& destination) {
  const MutableTensorView view = ViewOf(destination);
  if (view.dtype() != result.dtype) {
    return absl::InternalError(absl::StrFormat("it is %s, but the server sent %s",
                                               NameOf(view.dtype()), NameOf(result.dtype)));
  }
  // Broadcasting could make an empty tensor of any result, and lose it.
  const bool fits = BroadcastsTo(result.shape, view.shape()) &&
                    (view.size() > 0 || ElementCount(result.shape) == 0);
  if (destination.tensor() != nullptr) return fits && view.size() > 0;
  if (fits) return true;
  return InvalidArgument("it has shape %s, which cannot hold a result of shape %s",
                         ToString(view.shape()), ToString(result.shape));
}

absl::Status WithinDestination(std::size_t index, const absl::Status& status) {
  return Within(absl::StrFormat("destination %d", index), status);
}

}  // namespace

MutableTensorView ViewOf(const Destination& destination) {
  return destination.view() != nullptr ? *destination.view() : destination.tensor()->mutable_view();
}

absl::Status CheckRequest(const Request& request) {
  for (const Input& input : request.inputs) {
    if (input.value.tensor() == nullptr) continue;
    const absl::Status status = CheckView(*input.value.tensor());
    if (!status.ok()) return Within("input " + Quote(input.name), status);
  }
  for (std::size_t i = 0; i < request.destinations.size(); ++i) {
    const absl::Status status = CheckDestination(request.destinations[i]);
    if (!status.ok()) return WithinDestination(i, status);
  }
  return absl::OkStatus();
}

absl::StatusOr<Targets> Targets::Prepare(std::span<const TensorType> results,
                                         std::span<const Destination> destinations) {
  if (!destinations.empty() && destinations.size() != results.size()) {
    return absl::InternalError(absl::StrFormat("the server sent %d results for %d destinations",
                                               results.size(), destinations.size()));
  }
  Targets targets;
  targets.destinations_ = destinations;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const absl::StatusOr<bool> fits =
        destinations.empty() ? false : Fits(results[i], destinations[i]);
    if (!fits.ok()) return WithinDestination(i, fits.status());
    std::optional<Tensor>& tensor = targets.new_tensors_.emplace_back();
    if (!*fits) {
      TW_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(results[i].dtype, results[i].shape));
    }
    targets.views_.push_back(tensor ? tensor->mutable_view() : ViewOf(destinations[i]));
  }
  return targets;
}

bool Targets::WritesCallersMemory() const {
  return !std::ranges::all_of(new_tensors_, &std::optional<Tensor>::has_value);
}

std::vector<Tensor> Targets::Commit() && {
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < new_tensors_.size(); ++i) {
    if (destinations_.empty()) {
      outputs.push_back(*std::move(new_tensors_[i]));
    } else if (new_tensors_[i]) {
      *destinations_[i].tensor() = *std::move(new_tensors_[i]);
    }
  }
  return outputs;
}

}  // namespace tensorwire::client
