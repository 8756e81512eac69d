#include "kernels/plan/parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "core/status.h"
#include "kernels/plan/limits.h"

namespace tensorwire::plan {
namespace {

std::optional<Number> FindConstant(std::string_view name) {
  if (name == "True" || name == "true") return true;
  if (name == "False" || name == "false") return false;
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

// As in Python, an underscore stands between digits, and a decimal integer has no leading zero.
bool IsSpelledLikePython(std::string_view text, int base) {
  const auto is_digit = [&](std::size_t i) {
    return i < text.size() &&
           (base == 10 ? absl::ascii_isdigit(text[i]) : absl::ascii_isalnum(text[i]));
  };
  for (std::size_t i = 1; i < text.size(); ++i) {
    const bool between_digits = is_digit(i - 1) && is_digit(i + 1);
    if (text[i] == '_' && !between_digits) return false;
  }
  const bool is_decimal_integer = text.find_first_not_of("0123456789_") == std::string_view::npos;
  return !is_decimal_integer || text[0] != '0' ||
         text.find_first_not_of("0_") == std::string_view::npos;
}

absl::StatusOr<Number> ParseNumber(const Token& token, bool negative) {
  std::string digits = absl::AsciiStrToLower(std::string(token.text));
  std::erase(digits, '_');
  int base = 10;
  for (const auto& [prefix, prefix_base] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if (digits.starts_with(prefix)) base = prefix_base;
  }
  if (base != 10) digits.erase(0, 2);
  absl::Status malformed = ErrorAt(token.position, Quote(token.text) + " is not a number");
  if (!IsSpelledLikePython(token.text, base)) return malformed;

  if (base == 10 && digits.find_first_of(".e") != std::string::npos) {
    double value = 0;
    if (absl::SimpleAtod(digits, &value)) return negative ? -value : value;
  } else {
    if (negative) digits.insert(0, "-");
    std::int64_t value = 0;
    const char* const end = digits.data() + digits.size();
    const auto [rest, error] = std::from_chars(digits.data(), end, value, base);
    if (rest == end && error == std::errc()) return value;
    if (rest == end && error == std::errc::result_out_of_range) {
      return ErrorAt(token.position, Quote(token.text) + " does not fit in int64; write a float");
    }
  }
  return malformed;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(Tokenize(text)) {}

  absl::StatusOr<Syntax> ParseProgram() && {
    SkipSeparators();
    while (Peek().kind == Token::Kind::kName && Peek(1).text == "=" && Peek(2).text != "=") {
      const Token name = Peek();
      next_ += 2;
      TW_ASSIGN_OR_RETURN(const int value, ParseExpression());
      Add({Expression::Kind::kAssignment, name.position, name.text, {}, {value}});
      if (Peek().kind != Token::Kind::kEnd && Peek().text != ";") return Expected("';'");
      SkipSeparators();
    }
    if (Peek().kind == Token::Kind::kEnd) return Expected("a result, such as erfinv(x)");
    const bool enclosed = StartsTuple() && Accept("(");
    TW_ASSIGN_OR_RETURN(syntax_.results, ParseList());
    if (enclosed && !Accept(")")) return Expected("',' or ')'");
    SkipSeparators();
    if (Peek().kind != Token::Kind::kEnd) return Expected("the end of the program");
    if (syntax_.results.empty()) return Expected("a result, such as erfinv(x)");
    return std::move(syntax_);
  }

 private:
  // Whether the next token opens parentheses that have a comma directly inside them.
  bool StartsTuple() const {
    if (Peek().text != "(") return false;
    int depth = 1;
    for (std::size_t ahead = 1; depth > 0 && Peek(ahead).kind != Token::Kind::kEnd; ++ahead) {
      const std::string_view text = Peek(ahead).text;
      if (text == "," && depth == 1) return true;
      depth += (text == "(" ? 1 : 0) - (text == ")" ? 1 : 0);
    }
    return false;
  }

  // Expressions with commas between them, and perhaps after them.
  absl::StatusOr<std::vector<int>> ParseList() {
    std::vector<int> list;
    while (Peek().text != ")" && Peek().text != ";" && Peek().kind != Token::Kind::kEnd) {
      TW_ASSIGN_OR_RETURN(list.emplace_back(), ParseExpression());
      if (!Accept(",")) break;
    }
    return list;
  }

  absl::StatusOr<int> ParseExpression() {
    // The outermost expression is not nested in anything.
    if (depth_ > kMaxProgramNesting) {
      return ErrorAt(Peek().position,
                     absl::StrFormat("nesting is deeper than the limit of %d", kMaxProgramNesting));
    }
    ++depth_;
    absl::StatusOr<int> expression = ParseSigned();
    --depth_;
    if (expression.ok() && nodes_ > kMaxProgramNodes) {
      return InvalidArgument("the program has more than the limit of %d nodes (calls and literals)",
                             kMaxProgramNodes);
    }
    return expression;
  }

  absl::StatusOr<int> ParseSigned() {
    const Token first = Peek();
    bool negative = false;
    for (; Peek().text == "-" || Peek().text == "+"; ++next_) negative ^= Peek().text == "-";
    if (Peek().kind == Token::Kind::kNumber) {
      TW_ASSIGN_OR_RETURN(const Number number, ParseNumber(tokens_[next_++], negative));
      return AddLiteral(first.position, number);
    }
    TW_ASSIGN_OR_RETURN(const int operand, ParsePrimary());
    if (!negative) return operand;

    Expression& expression = syntax_.expressions[operand];
    if (expression.kind != Expression::Kind::kLiteral) return NoOperator(first);
    if (const auto* real = std::get_if<double>(&expression.literal)) {
      expression.literal = -*real;
    } else {
      const auto wide = std::visit([](auto value) { return static_cast<std::uint64_t>(value); },
                                   expression.literal);
      expression.literal = static_cast<std::int64_t>(0 - wide);
    }
    return operand;
  }

  absl::StatusOr<int> ParsePrimary() {
    if (Accept("(")) {
      TW_ASSIGN_OR_RETURN(const int inner, ParseExpression());
      if (!Accept(")")) return Expected("')'");
      return inner;
    }
    if (Peek().kind != Token::Kind::kName) return Expected("a name, a number or a call");
    const Token name = tokens_[next_++];
    if (const std::optional<Number> constant = FindConstant(name.text)) {
      return AddLiteral(name.position, *constant);
    }
    if (!Accept("(")) return Add({Expression::Kind::kName, name.position, name.text});
    TW_ASSIGN_OR_RETURN(std::vector<int> operands, ParseList());
    if (!Accept(")")) return Expected("',' or ')'");
    ++nodes_;
    return Add({Expression::Kind::kCall, name.position, name.text, {}, std::move(operands)});
  }

  int AddLiteral(Position position, Number number) {
    ++nodes_;
    return Add({Expression::Kind::kLiteral, position, {}, number});
  }

  int Add(Expression expression) {
    syntax_.expressions.push_back(std::move(expression));
    return static_cast<int>(syntax_.expressions.size()) - 1;
  }

  const Token& Peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  bool Accept(std::string_view symbol) {
    if (Peek().text != symbol) return false;
    ++next_;
    return true;
  }

  void SkipSeparators() {
    while (Accept(";")) {
    }
  }

  static absl::Status NoOperator(const Token& token) {
    return ErrorAt(token.position, absl::StrFormat("there is no operator %s; a program is made of "
                                                   "calls, such as logaddexp2(exp2(x), -3)",
                                                   Quote(token.text)));
  }

  absl::Status Expected(std::string_view what) const {
    const Token& found = Peek();
    const bool is_operator = found.kind == Token::Kind::kSymbol &&
                             found.text.find_first_of("+-*/%@&|^~<>") != std::string_view::npos;
    if (is_operator) return NoOperator(found);
    const std::string name = found.kind == Token::Kind::kEnd ? "the end" : Quote(found.text);
    return ErrorAt(found.position, absl::StrFormat("expected %s, but found %s", what, name));
  }

  const std::vector<Token> tokens_;
  std::size_t next_ = 0;
  std::size_t depth_ = 0;
  std::size_t nodes_ = 0;
  Syntax syntax_;
};

}  // namespace

bool IsReserved(std::string_view name) {
  constexpr auto kKeywords = std::to_array<std::string_view>(
      {"None",  "and",    "as",   "assert", "async",  "await",    "break", "class", "continue",
       "def",   "del",    "elif", "else",   "except", "finally",  "for",   "from",  "global",
       "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",   "or",    "pass",
       "raise", "return", "try",  "while",  "with",   "yield"});
  return FindConstant(name) || std::ranges::find(kKeywords, name) != kKeywords.end();
}

absl::StatusOr<Syntax> Parse(std::string_view text) {
  if (text.size() > kMaxProgramBytes) {
    return InvalidArgument("the program has %d bytes; the limit is %d", text.size(),
                           kMaxProgramBytes);
  }
  return Parser(text).ParseProgram();
}

}  // namespace tensorwire::plan
