// Single elements, from and to decimal text.

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "tensorwire/dtype.h"

namespace tensorwire::cli {

// A value as it was typed. It stays text until its dtype is known, so it is rounded only once.
struct Numeral {
  DTypeKind kind;
  std::string real;  // "1" or "0" for a bool.
  std::string imag = "0";
};

// Reads "-3", "+1", ".5", "1e-3", "-inf", "nan", "True", "1_000", "2j" or "3+4j", in any letter
// case. Nothing if the whole of `text` is not one of these.
std::optional<Numeral> ReadNumeral(std::string_view text);

// Writes the `dtype` value nearest to `numeral`, ties to even. INVALID_ARGUMENT if that would
// overflow, or lose a fraction or an imaginary part. `element` need not be aligned.
absl::Status StoreElement(const Numeral& numeral, DType dtype, std::byte* element);

// The value that StoreElement would write, as a numeral of `dtype`'s kind. The float32 "0.1"
// becomes "0.100000001490116119384765625", which a wider dtype then holds exactly.
absl::StatusOr<Numeral> RoundTo(const Numeral& numeral, DType dtype);

// The fewest digits from which ReadNumeral and StoreElement make the same element, NaN payloads
// aside. `element` need not be aligned.
std::string FormatElement(DType dtype, const std::byte* element);

// The dtype of each half of a complex dtype. Any other dtype is its own part.
DType PartOf(DType dtype);

}  // namespace tensorwire::cli
