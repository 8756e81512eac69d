#include "client/cli/formats/print.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "client/cli/formats/element_text.h"

namespace tensorwire::cli {
namespace {

constexpr std::int64_t kMostItems = 1000;
constexpr std::int64_t kEdgeItems = 3;
constexpr std::size_t kLineWidth = 80;

// Stands for the items that a summary leaves out.
constexpr std::int64_t kGap = -1;

class Printer {
 public:
  // Elements are padded to `width`.
  Printer(const TensorView& tensor, std::size_t width)
      : tensor_(tensor), summarised_(IsSummarised(tensor.shape())), width_(width) {
    Print(0, 0);
  }

  const std::string& text() const { return text_; }
  std::size_t widest() const { return widest_; }

 private:
  std::vector<std::int64_t> ShownIndices(std::int64_t extent) const {
    std::vector<std::int64_t> indices;
    for (std::int64_t i = 0; i < extent; ++i) {
      if (summarised_ && i == kEdgeItems && extent > 2 * kEdgeItems) {
        indices.push_back(kGap);
        i = extent - kEdgeItems;
      }
      indices.push_back(i);
    }
    return indices;
  }

  void Print(std::size_t dimension, std::int64_t offset) {
    if (dimension == tensor_.shape().size()) {
      PrintElement(offset);
      return;
    }
    text_ += '[';
    for (const std::int64_t index : ShownIndices(tensor_.shape()[dimension])) {
      if (index != 0) Separate(dimension);
      if (index == kGap) {
        text_ += "...";
      } else {
        Print(dimension + 1, offset + (index * tensor_.strides()[dimension]));
      }
    }
    text_ += ']';
  }

  void PrintElement(std::int64_t offset) {
    const auto size = static_cast<std::int64_t>(SizeOf(tensor_.dtype()));
    const std::string element = FormatElement(tensor_.dtype(), tensor_.data() + (offset * size));
    widest_ = std::max(widest_, element.size());
    text_.append(width_ - std::min(width_, element.size()), ' ');
    text_ += element;
  }

  // Rows go on lines of their own, and each further dimension adds a blank line.
  void Separate(std::size_t dimension) {
    const std::size_t rank = tensor_.shape().size();
    text_ += ',';
    std::size_t newlines = rank - 1 - dimension;
    const std::size_t column = text_.size() - line_start_;
    if (newlines == 0 && column + 1 + std::max(width_, widest_) + rank > kLineWidth) newlines = 1;
    if (newlines == 0) {
      text_ += ' ';
      return;
    }
    text_.append(newlines, '\n');
    line_start_ = text_.size();
    text_.append(dimension + 1, ' ');
  }

  const TensorView& tensor_;
  bool summarised_;
  std::size_t width_;
  std::size_t widest_ = 0;
  std::size_t line_start_ = 0;
  std::string text_;
};

}  // namespace

bool IsSummarised(const Shape& shape) {
  // An empty tensor prints a pair of brackets for each index before its first zero extent.
  const Shape printed(shape.begin(), std::ranges::find(shape, 0));
  return ElementCount(printed) > kMostItems && std::ranges::max(printed) > 2 * kEdgeItems;
}

std::string FormatTensor(const TensorView& tensor) {
  const Printer unpadded(tensor, 0);
  if (unpadded.text().find('\n') == std::string::npos) return unpadded.text();
  return Printer(tensor, unpadded.widest()).text();
}

}  // namespace tensorwire::cli
