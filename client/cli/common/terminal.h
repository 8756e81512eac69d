// What the standard streams are connected to.

#pragma once

#include <cstddef>

#include <absl/status/status.h>

namespace tensorwire::cli {

// Makes a write to a closed stream, a broken pipe or a file past `ulimit -f` fail, so that the
// program can clean up and say so. Call it before opening anything.
void MakeBadWritesFail();

// Not OK if anything that was written to standard output has been lost.
absl::Status FlushOutput();

// Whether standard error is a terminal that can draw over a line.
bool CanRedraw();

// 80 if it does not say.
std::size_t TerminalColumns();

}  // namespace tensorwire::cli
