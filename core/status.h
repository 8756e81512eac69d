// Making and passing on absl::Status.

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_format.h>

#include "tensorwire/reason.h"

namespace tensorwire {

template <class... Args>
absl::Status InvalidArgument(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(format, args...));
}

template <class... Args>
absl::Status ResourceExhausted(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::ResourceExhaustedError(absl::StrFormat(format, args...));
}

// The same code, with "context: " before the message.
absl::Status Within(std::string_view context, const absl::Status& status);

// Someone else's text, made fit for a message: quoted, escaped and cut to a line.
std::string Quote(std::string_view text);

}  // namespace tensorwire

#define TW_RETURN_IF_ERROR(expression) TW_PASS_ERROR_(return, expression)
#define TW_ASSIGN_OR_RETURN(target, expression) \
  TW_ASSIGN_(return, TW_JOIN_(result_, __LINE__), target, expression)

// The same, in a coroutine.
#define TW_CO_RETURN_IF_ERROR(expression) TW_PASS_ERROR_(co_return, expression)
#define TW_CO_ASSIGN_OR_RETURN(target, expression) \
  TW_ASSIGN_(co_return, TW_JOIN_(result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and declarations.
#define TW_PASS_ERROR_(leave, expression)  \
  do {                                     \
    absl::Status tw_status = (expression); \
    if (!tw_status.ok()) leave tw_status;  \
  } while (false)
#define TW_ASSIGN_(leave, result, target, expression) \
  auto result = (expression);                         \
  if (!result.ok()) leave std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define TW_JOIN_(a, b) TW_PASTE_(a, b)
#define TW_PASTE_(a, b) a##b
