// Cuts a program's text into tokens.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/ir/position.h"

namespace tensorwire::lang {

struct Token {
  enum class Kind {
    kName,
    kNumber,
    kSymbol,  // An operator or a mark. A line break outside brackets is ";".
    kEnd,
  };

  Kind kind;
  std::string_view text;
  ir::Position position;
};

// The tokens point into `text`, and the last is kEnd. Comments, from # to the end of the line, are
// dropped. What is neither a name nor a number is a symbol, for the parser to refuse.
std::vector<Token> Tokenize(std::string_view text);

bool IsName(std::string_view text);

}  // namespace tensorwire::lang
