// Numbers as documents and spreadsheets write them: typographic characters, thousands separators
// and decimal commas.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace tensorwire::cli {

// `text` with ASCII for its typographic signs, spaces and brackets, and without byte-order marks
// and other invisible characters. INVALID_ARGUMENT if a no-break or thin space stands where it
// could separate thousands.
absl::StatusOr<std::string> ToPlainText(std::string_view text);

// Checks that `items`, the texts of one list's items, can be read in only one way. They all point
// into the list's text, so that what lies between them shows.
//
// [1,2,3] and [100,200] are lists. But the commas of [1,500, 2,500] and [1,5, 2,5] may be of two
// kinds, and in [1,000] and [1 000] a leading zero suggests one number.
absl::Status CheckSeparators(std::span<const std::string_view> items);

// Refuses an integer like 010, which is octal in C and an error in Python.
absl::Status CheckLeadingZero(std::string_view item);

}  // namespace tensorwire::cli
