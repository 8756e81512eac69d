#include "client/src/calls/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/layout.h"

namespace tensorwire::client {

Footprint::Footprint(std::int64_t origin, const TensorView& layout)
    : origin_(origin),
      layout_(layout),
      element_bytes_(static_cast<std::int64_t>(SizeOf(layout.dtype()))) {
  const Reach reach = CheckedReach(layout.dtype(), layout.shape(), layout.strides()).value();
  begin_ = origin + reach.lowest * element_bytes_;
  end_ = origin + (reach.highest + 1) * element_bytes_;
}

bool Footprint::Meets(const Footprint& other) const {
  if (end_ <= other.begin_ || other.end_ <= begin_) return false;
  for (const Footprint* each : {this, &other}) {
    for (std::size_t d = 0; d < each->layout_.shape().size(); ++d) {
      if (each->layout_.shape()[d] == 1) continue;
      const std::int64_t period = std::abs(each->layout_.strides()[d]) * each->element_bytes_;
      if (IsApartModulo(period, other)) return false;
    }
  }
  return layout_.size() < other.layout_.size() ? other.HasARunThatMeets(*this)
                                               : HasARunThatMeets(other);
}

std::int64_t Footprint::WidthModulo(std::int64_t period) const {
  std::int64_t width = element_bytes_;
  for (std::size_t d = 0; d < layout_.shape().size(); ++d) {
    const std::int64_t steps = layout_.shape()[d] - 1;
    if (steps > 0) width += steps * (std::abs(layout_.strides()[d]) * element_bytes_ % period);
  }
  return width;
}

// Two sets of a matrix's columns, for example, take different parts of each row.
bool Footprint::IsApartModulo(std::int64_t period, const Footprint& other) const {
  const std::int64_t distance = ((other.begin_ - begin_) % period + period) % period;
  return WidthModulo(period) <= distance && other.WidthModulo(period) <= period - distance;
}

// Sorts the other's runs, and looks for each of these among them.
bool Footprint::HasARunThatMeets(const Footprint& other) const {
  Runs theirs(other.layout_);
  const auto their_bytes = static_cast<std::int64_t>(theirs.bytes());
  std::vector<std::int64_t> ends(other.layout_.size() * other.element_bytes_ / their_bytes);
  for (std::int64_t& end : ends) end = other.origin_ + theirs.Next() + their_bytes;
  std::ranges::sort(ends);

  Runs mine(layout_);
  const auto my_bytes = static_cast<std::int64_t>(mine.bytes());
  for (std::int64_t left = layout_.size() * element_bytes_; left > 0; left -= my_bytes) {
    const std::int64_t start = origin_ + mine.Next();
    const auto end = std::ranges::upper_bound(ends, start);
    if (end != ends.end() && *end - their_bytes < start + my_bytes) return true;
  }
  return false;
}

}  // namespace tensorwire::client
