#pragma once

namespace tensorwire::cli {

// How a command prints its answer. Only `ops` has kMarkdown, and only `ls` has kQuiet.
enum class Style { kText, kJson, kMarkdown, kQuiet };

}  // namespace tensorwire::cli
