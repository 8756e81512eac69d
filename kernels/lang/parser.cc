#include "kernels/lang/parser.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "core/status.h"
#include "kernels/ir/limits.h"
#include "kernels/lang/literal.h"

namespace tensorwire::lang {
namespace {

struct Operator {
  std::string_view symbol;
  std::string_view op;
  int precedence = 0;
};

constexpr int kComparison = 1;

constexpr auto kBinaryOperators = std::to_array<Operator>({
    {"<", "less", kComparison},
    {"<=", "less_equal", kComparison},
    {">", "greater", kComparison},
    {">=", "greater_equal", kComparison},
    {"==", "equal", kComparison},
    {"!=", "not_equal", kComparison},
    {"|", "bitwise_or", 2},
    {"^", "bitwise_xor", 3},
    {"&", "bitwise_and", 4},
    {"<<", "bitwise_left_shift", 5},
    {">>", "bitwise_right_shift", 5},
    {"+", "add", 6},
    {"-", "subtract", 6},
    {"*", "multiply", 7},
    {"/", "divide", 7},
    {"//", "floor_divide", 7},
    {"%", "remainder", 7},
});

constexpr auto kUnaryOperators =
    std::to_array<Operator>({{"-", "negative"}, {"+", "positive"}, {"~", "bitwise_invert"}});

const Operator* FindOperator(std::span<const Operator> operators, const Token& token) {
  const auto found = std::ranges::find(operators, token.text, &Operator::symbol);
  return found != operators.end() ? &*found : nullptr;
}

// What to write in place of a piece of Python that programs lack.
std::string_view HintFor(std::string_view text) {
  if (text == "and" || text == "or" || text == "not") return "; use &, | and ~";
  if (text == "if") return "; use where(condition, x, y)";
  if (text == "@") return "; for a product of matrices, use sum(a[:, :, None] * b, axis=1)";
  if (text == "[") return "; a list must be an input, and a shape is written (2, 3)";
  if (text == "'" || text == "\"") return "; there are no strings, so write dtype=float32";
  return "";
}

class Parser {
  using Kind = Expression::Kind;
  using Parsed = absl::StatusOr<int>;

 public:
  explicit Parser(std::string_view text) : tokens_(Tokenize(text)) {}

  absl::StatusOr<Syntax> ParseProgram() && {
    SkipSeparators();
    while (StartsBinding()) {
      TW_RETURN_IF_ERROR(ParseBinding(Kind::kAssignment).status());
      if (Peek().kind != Token::Kind::kEnd && Peek().text != ";") return Expected("';'");
      SkipSeparators();
    }
    TW_ASSIGN_OR_RETURN(syntax_.results, ParseList(&Parser::ParseExpression));
    if (syntax_.results.empty()) return Expected("a result, such as erfinv(x)");
    SkipSeparators();
    if (Peek().kind != Token::Kind::kEnd) return Expected("the end of the program");
    return std::move(syntax_);
  }

 private:
  bool StartsBinding() const { return Peek().kind == Token::Kind::kName && Peek(1).text == "="; }

  Parsed ParseBinding(Kind kind) {
    const Token name = Peek();
    next_ += 2;
    TW_ASSIGN_OR_RETURN(const int value, ParseExpression());
    return Add({kind, name.position, name.text, {}, {value}});
  }

  // Items with commas between them, and perhaps after them.
  absl::StatusOr<std::vector<int>> ParseList(Parsed (Parser::*parse_item)()) {
    std::vector<int> list;
    while (!AtOneOf({")", "]", ";", ""})) {
      TW_ASSIGN_OR_RETURN(list.emplace_back(), (this->*parse_item)());
      if (!Accept(",")) break;
    }
    return list;
  }

  Parsed ParseExpression() { return ParseBinary(kComparison); }

  Parsed ParseBinary(int least_precedence) {
    TW_ASSIGN_OR_RETURN(int left, ParseUnary());
    for (bool compared = false;;) {
      const Operator* binary = FindOperator(kBinaryOperators, Peek());
      if (binary == nullptr || binary->precedence < least_precedence) return left;
      const ir::Position position = tokens_[next_++].position;
      if (std::exchange(compared, binary->precedence == kComparison)) {
        return ir::ErrorAt(position, "comparisons cannot be chained; write (a < b) & (b < c)");
      }
      TW_ASSIGN_OR_RETURN(const int right, ParseBinary(binary->precedence + 1));
      TW_ASSIGN_OR_RETURN(left, Add({Kind::kOperator, position, binary->op, {}, {left, right}}));
    }
  }

  // Every recursion that has no bound of its own passes through here.
  Parsed ParseUnary() {
    // The outermost expression is not nested in anything.
    if (depth_ > ir::kMaxProgramNesting) {
      const std::string problem =
          absl::StrFormat("nesting is deeper than the limit of %d", ir::kMaxProgramNesting);
      return WithReason(Reason::kProgramTooLarge, ir::ErrorAt(Peek().position, problem));
    }
    ++depth_;
    const Operator* unary = FindOperator(kUnaryOperators, Peek());
    Parsed parsed = unary != nullptr ? ParsePrefixed(*unary) : ParsePower();
    --depth_;
    return parsed;
  }

  Parsed ParsePrefixed(const Operator& unary) {
    const ir::Position position = tokens_[next_++].position;
    if (unary.symbol != "~" && Peek().kind == Token::Kind::kNumber && Peek(1).text != "**") {
      return ParseLiteral(position, unary.symbol == "-");
    }
    TW_ASSIGN_OR_RETURN(const int operand, ParseUnary());
    return Add({Kind::kOperator, position, unary.op, {}, {operand}});
  }

  Parsed ParsePower() {
    TW_ASSIGN_OR_RETURN(int base, ParsePrimary());
    while (AtOneOf({"[", "."})) {
      TW_ASSIGN_OR_RETURN(base, Peek().text == "[" ? ParseSubscript(base) : ParseAttribute(base));
    }
    const ir::Position position = Peek().position;
    if (!Accept("**")) return base;
    TW_ASSIGN_OR_RETURN(const int exponent, ParseUnary());
    return Add({Kind::kOperator, position, "pow", {}, {base, exponent}});
  }

  Parsed ParseSubscript(int target) {
    const ir::Position position = tokens_[next_++].position;
    TW_ASSIGN_OR_RETURN(std::vector<int> operands, ParseList(&Parser::ParseIndex));
    if (operands.empty()) return Expected("an index");
    if (!Accept("]")) return Expected("',' or ']'");
    operands.insert(operands.begin(), target);
    return Add({Kind::kSubscript, position, {}, {}, std::move(operands)});
  }

  Parsed ParseIndex() {
    const ir::Position position = Peek().position;
    if (Accept("...")) return Add({Kind::kEllipsis, position});
    std::vector<int> parts;
    do {
      const bool omitted = AtOneOf({":", ",", "]"}) && (!parts.empty() || Peek().text == ":");
      TW_ASSIGN_OR_RETURN(parts.emplace_back(),
                          omitted ? Add({Kind::kNone, position}) : ParseExpression());
    } while (parts.size() < 3 && Accept(":"));
    if (parts.size() == 1) return parts[0];
    parts.resize(3, Add({Kind::kNone, position}).value());
    return Add({Kind::kSlice, position, {}, {}, std::move(parts)});
  }

  Parsed ParseAttribute(int target) {
    const ir::Position position = tokens_[next_++].position;
    if (Accept("T")) return Add({Kind::kCall, position, "transpose", {}, {target}});
    return ir::ErrorAt(
        position, "the only attribute is .T; call functions by name alone, as in sum(x, axis=0)");
  }

  Parsed ParsePrimary() {
    const Token first = Peek();
    if (first.kind == Token::Kind::kNumber) return ParseLiteral(first.position, false);
    if (Accept("(")) return ParseEnclosed(first.position);
    if (Accept("None")) return Add({Kind::kNone, first.position});
    const std::optional<Number> constant = FindConstant(first.text);
    if (first.kind != Token::Kind::kName || (!constant && IsReserved(first.text))) {
      return Expected("a name, a number or a call");
    }
    ++next_;
    if (constant) return Add({Kind::kLiteral, first.position, {}, *constant});
    if (!Accept("(")) return Add({Kind::kName, first.position, first.text});
    TW_ASSIGN_OR_RETURN(std::vector<int> arguments, ParseList(&Parser::ParseArgument));
    if (!Accept(")")) return Expected("',' or ')'");
    return Add({Kind::kCall, first.position, first.text, {}, std::move(arguments)});
  }

  Parsed ParseArgument() {
    return StartsBinding() ? ParseBinding(Kind::kKeyword) : ParseExpression();
  }

  Parsed ParseEnclosed(ir::Position position) {
    TW_ASSIGN_OR_RETURN(std::vector<int> items, ParseList(&Parser::ParseExpression));
    const bool is_tuple = items.size() != 1 || tokens_[next_ - 1].text == ",";
    if (!Accept(")")) return Expected(is_tuple ? "',' or ')'" : "')'");
    return is_tuple ? Add({Kind::kTuple, position, {}, {}, std::move(items)}) : items[0];
  }

  Parsed ParseLiteral(ir::Position position, bool negative) {
    TW_ASSIGN_OR_RETURN(const Number number, ParseNumber(tokens_[next_++], negative));
    return Add({Kind::kLiteral, position, {}, number});
  }

  Parsed Add(Expression expression) {
    const Kind kind = expression.kind;
    const bool is_node = kind == Kind::kLiteral || kind == Kind::kCall || kind == Kind::kOperator ||
                         kind == Kind::kSubscript;
    if (is_node && ++nodes_ > ir::kMaxProgramNodes) {
      return ir::ProgramTooLarge(
          "the program has more than the limit of %d nodes (calls, operators and literals)",
          ir::kMaxProgramNodes);
    }
    syntax_.expressions.push_back(std::move(expression));
    return static_cast<int>(syntax_.expressions.size()) - 1;
  }

  const Token& Peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  // The end of the program is "".
  bool AtOneOf(std::initializer_list<std::string_view> texts) const {
    return std::ranges::find(texts, Peek().text) != texts.end();
  }

  bool Accept(std::string_view text) {
    if (Peek().text != text) return false;
    ++next_;
    return true;
  }

  void SkipSeparators() {
    while (Accept(";")) {
    }
  }

  absl::Status Expected(std::string_view what) const {
    const Token& found = Peek();
    const std::string name = found.kind == Token::Kind::kEnd ? "the end" : Quote(found.text);
    return ir::ErrorAt(found.position, absl::StrFormat("expected %s, but found %s%s", what, name,
                                                       HintFor(found.text)));
  }

  const std::vector<Token> tokens_;
  std::size_t next_ = 0;
  std::size_t depth_ = 0;
  std::size_t nodes_ = 0;
  Syntax syntax_;
};

}  // namespace

absl::StatusOr<Syntax> Parse(std::string_view text) {
  if (text.size() > ir::kMaxProgramBytes) {
    return ir::ProgramTooLarge("the program has %d bytes; the limit is %d", text.size(),
                               ir::kMaxProgramBytes);
  }
  return Parser(text).ParseProgram();
}

}  // namespace tensorwire::lang
