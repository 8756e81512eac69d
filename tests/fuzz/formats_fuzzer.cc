// The input is read as a .npy, .npz or safetensors file, and as a literal. A tensor that is found
// must lie inside the file, and must come back the same when it is written and read again.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/formats/literal.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/npz.h"
#include "client/cli/formats/print.h"
#include "client/cli/formats/safetensors.h"
#include "core/layout.h"
#include "tests/fuzz/require.h"

namespace tensorwire::fuzz {
namespace {

using File = std::span<const std::byte>;

TensorType TypeOf(const TensorView& view) { return {view.dtype(), view.shape()}; }

void RequireInside(const TensorView& view, File file) {
  RequireOk(CheckView(view));
  if (view.size() == 0) return;
  const Reach reach = CheckedReach(view.dtype(), view.shape(), view.strides()).value();
  const auto size = static_cast<std::int64_t>(SizeOf(view.dtype()));
  const std::int64_t start = view.data() - file.data();
  Require(
      start + reach.lowest * size >= 0 && start + (reach.highest + 1) * size <= std::ssize(file),
      "the elements are inside the file");
}

void RequireSound(const cli::StoredTensor& stored, File file) {
  RequireInside(stored.view, file);
  const absl::StatusOr<Tensor> decoded = cli::Decode(stored);
  if (!decoded.ok()) return RequireRefusal(decoded.status());
  Require(decoded->shape() == stored.view.shape(), "decoding keeps the shape");
}

// `header`, and then zeros up to `size`.
std::vector<std::byte> FileWith(const std::string& header, std::size_t size) {
  std::vector<std::byte> file(size);
  std::ranges::copy(std::as_bytes(std::span(header)), file.begin());
  return file;
}

void TryNpy(File file) {
  const absl::StatusOr<cli::StoredTensor> array = cli::ParseNpy(file, DType::kBFloat16);
  if (!array.ok()) return RequireRefusal(array.status());
  RequireSound(*array, file);
  if (array->view.dtype() == DType::kBFloat16) return;  // It is read, and never written.

  const TensorType type = TypeOf(array->view);
  const std::string header = cli::NpyHeader(type).value();
  const auto written =
      FileWith(header, header.size() + CheckedByteSize(type.dtype, type.shape).value());
  const absl::StatusOr<cli::StoredTensor> again = cli::ParseNpy(written);
  RequireOk(again.status());
  Require(TypeOf(again->view) == type, "a .npy header is read as it was written");
}

void TryNpz(File file, const std::optional<std::string>& key) {
  const absl::StatusOr<cli::NpzMember> member = cli::ReadNpz(file, key, DType::kBFloat16);
  if (!member.ok()) return RequireRefusal(member.status());
  RequireSound(member->stored, member->npy.bytes());
}

void TrySafetensors(File file, const std::optional<std::string>& key) {
  const absl::StatusOr<cli::StoredTensor> stored = cli::ParseSafetensors(file, key);
  if (!stored.ok()) return RequireRefusal(stored.status());
  RequireSound(*stored, file);

  const TensorType type = TypeOf(stored->view);
  const cli::FileLayout layout = cli::LayOutSafetensors({&type, 1}).value();
  const auto written = FileWith(layout.header, layout.size);
  const absl::StatusOr<cli::StoredTensor> again = cli::ParseSafetensors(written, std::nullopt);
  RequireOk(again.status());
  Require(TypeOf(again->view) == type, "a safetensors header is read as it was written");
}

void TryLiteral(std::string_view text, std::optional<DType> dtype) {
  const absl::StatusOr<cli::Literal> literal = cli::ParseLiteral(text, dtype);
  if (!literal.ok()) return RequireRefusal(literal.status());
  const Tensor* tensor = std::get_if<Tensor>(&*literal);
  if (tensor == nullptr || tensor->shape().empty() || cli::IsSummarised(tensor->shape())) return;

  // The texts are compared, and not the bits, because a NaN prints without its sign.
  const std::string printed = cli::FormatTensor(*tensor);
  const absl::StatusOr<cli::Literal> again = cli::ParseLiteral(printed, tensor->dtype());
  RequireOk(again.status());
  Require(cli::FormatTensor(std::get<Tensor>(*again)) == printed,
          "a list is read as it was printed");
}

// A mutation that changes the length of a header seldom changes the stated length to match. So an
// input that starts with "{" is a header alone, up to a NUL, and gets each format's prefix here.
std::vector<std::byte> Framed(std::string_view input, std::string prefix, int length_bytes) {
  const std::size_t length = std::min(input.find('\0'), input.size());
  for (int i = 0; i < length_bytes; ++i) prefix += static_cast<char>(length >> (8 * i));
  prefix += input.substr(0, length);
  prefix += input.substr(std::min(length + 1, input.size()));
  return FileWith(prefix, prefix.size());
}

void TryFile(File file) {
  TryNpy(file);
  TryNpz(file, std::nullopt);
  TryNpz(file, "x");
  TrySafetensors(file, std::nullopt);
  TrySafetensors(file, "x");
}

void TryInput(std::string_view input) {
  if (input.starts_with('{')) {
    TryFile(Framed(input, std::string(cli::kNpyMagic) + '\1' + '\0', 2));
    TryFile(Framed(input, "", 8));
    return;
  }
  TryFile(std::as_bytes(std::span(input)));
  TryLiteral(input, std::nullopt);
  TryLiteral(input, AllDTypes()[input.size() % AllDTypes().size()]);
}

}  // namespace
}  // namespace tensorwire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tensorwire::fuzz::TryInput({reinterpret_cast<const char*>(data), size});
  return 0;
}
