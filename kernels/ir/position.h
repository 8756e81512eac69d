#pragma once

#include <string_view>

#include <absl/status/status.h>

#include "core/status.h"

namespace tensorwire::ir {

// A place in a program's text. Both count from 1.
struct Position {
  int line = 1;
  int column = 1;
};

// INVALID_ARGUMENT, as "column 5: message".
inline absl::Status ErrorAt(Position position, std::string_view message) {
  if (position.line == 1) return InvalidArgument("column %d: %s", position.column, message);
  return InvalidArgument("line %d, column %d: %s", position.line, position.column, message);
}

}  // namespace tensorwire::ir
