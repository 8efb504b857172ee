#include "ir/syntax.h"

#include <algorithm>

#include "base/error.h"
#include "base/narrow.h"
#include "base/parsing.h"

namespace tenon::syntax {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

std::optional<Scalar> scalar(std::string_view token, DType type) {
  if (type == DType::Bool) {
    if (token == "true" || token == "1") return Scalar::of_integer(type, 1);
    if (token == "false" || token == "0") return Scalar::of_integer(type, 0);
  } else if (type == DType::F64) {
    if (const auto value = number_in<double>(token)) return Scalar::of(type, *value);
  } else if (is_narrow(type)) {
    const auto value = number_in<double>(token);
    if (value && (is_narrow_float(type) || Scalar::of(type, *value).to_double() == *value)) {
      return Scalar::of(type, *value);
    }
  } else if (is_float(type)) {
    // Going through double would round twice.
    if (const auto value = number_in<float>(token)) return Scalar::of(type, *value);
  } else if (type == DType::U64) {
    if (const auto value = number_in<uint64_t>(token)) {
      return Scalar::of_integer(type, static_cast<int64_t>(*value));
    }
  } else if (const auto value = number_in<int64_t>(token)) {
    const Scalar result = Scalar::of_integer(type, *value);
    if (result.integer == *value) return result;
  }
  return std::nullopt;
}

template <class Op>
Operator with_defaults(size_t rank) {
  Op operation;
  if constexpr (requires { operation.window; }) {
    const size_t spatial = std::max<size_t>(rank, 2) - 2;
    operation.window = {Ints(spatial, 1), Ints(spatial, 1), Dims(spatial, 0), Dims(spatial, 0)};
  } else if constexpr (std::is_same_v<Op, op::Slice>) {
    operation.starts = Dims(rank, 0);
    operation.steps = Ints(rank, 1);
  } else if constexpr (std::is_same_v<Op, op::Pad>) {
    operation.before = operation.after = Dims(rank, 0);
  }
  return operation;
}

template <class... Ops>
std::optional<Operator> find_operator(std::string_view name, size_t rank,
                                      const std::variant<Ops...>* /*all*/) {
  for (const auto& [known, make] : {std::pair(Ops::kName, &with_defaults<Ops>)...}) {
    if (known == name) return make(rank);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Operator> default_operator(std::string_view name, int64_t rank) {
  return find_operator(name, rank, static_cast<const Operator*>(nullptr));
}

bool is_word_character(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         is_digit(character) || character == '_';
}

bool is_identifier(std::string_view word) {
  return !word.empty() && !is_digit(word.front()) && std::ranges::all_of(word, is_word_character);
}

bool is_literal_word(std::string_view word) {
  return word == "nan" || word == "inf" || word == "true" || word == "false";
}

std::string quote(std::string_view bytes) {
  std::string result = "\"";
  for (const char byte : bytes) {
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
      result += byte;
    } else {
      result += text("\\x{:02x}", static_cast<unsigned>(static_cast<unsigned char>(byte)));
    }
  }
  return result + '"';
}

std::string_view Scanner::take(size_t length) {
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(taken.size());
  if (taken == "\n") ++line_;
  return taken;
}

char Scanner::peek() {
  while (!rest_.empty()) {
    const char next = rest_.front();
    if (next == '#') {
      take(rest_.find('\n'));
    } else if (next == ' ' || next == '\t' || next == '\r' ||
               (next == '\n' && open_brackets_ > 0)) {
      take(1);
    } else {
      return next;
    }
  }
  return 0;
}

bool Scanner::accept(std::string_view token) {
  const char first = peek();
  if (!rest_.starts_with(token)) return false;
  const bool continues = rest_.size() > token.size() && is_word_character(rest_[token.size()]);
  if (is_word_character(first) && continues) return false;
  if (first == '(' || first == '[' || first == '{') ++open_brackets_;
  if (first == ')' || first == ']' || first == '}') --open_brackets_;
  take(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) expected(quote(token));
}

std::string_view Scanner::word() {
  size_t length = peek() == '%' ? 1 : 0;
  while (length < rest_.size() && is_word_character(rest_[length])) ++length;
  return take(length);
}

std::string Scanner::quoted() {
  if (!accept("\"")) expected("a quoted string");
  std::string bytes;
  while (!rest_.starts_with('"')) {
    if (rest_.empty() || rest_.starts_with('\n')) fail("a string is not closed");
    if (!rest_.starts_with('\\')) {
      bytes += take(1);
      continue;
    }
    const std::string_view escape = take(4);
    const bool is_whole = escape.size() == 4 && escape[1] == 'x';
    const auto byte = is_whole ? number_in<uint8_t>(escape.substr(2), 16) : std::nullopt;
    if (!byte) fail("a backslash must be followed by x and two hexadecimal digits");
    bytes += static_cast<char>(*byte);
  }
  take(1);
  return bytes;
}

int64_t Scanner::integer(bool negated) {
  negated = accept("-") != negated;
  if (!is_digit(peek())) expected("an integer");
  const std::string token = text("{}{}", negated ? "-" : "", word());
  const std::optional<int64_t> value = number_in<int64_t>(token);
  if (!value) fail("{} is not a 64-bit integer", token);
  return *value;
}

std::string_view Scanner::literal_token() {
  peek();
  const auto end = std::ranges::find_if_not(rest_, [](char next) {
    return is_word_character(next) || next == '.' || next == '-' || next == '+';
  });
  if (end == rest_.begin()) expected("a number");
  return take(end - rest_.begin());
}

Scalar Scanner::literal(DType type) {
  const std::string_view token = literal_token();
  const std::optional<Scalar> value = scalar(token, type);
  if (!value) fail("{} is not a value of type {}", token, short_name(type));
  return *value;
}

void Scanner::expected(std::string_view what) {
  constexpr size_t kShown = 20;
  if (at_end() || peek() == '\n') fail("expected {}, but the line ends", what);
  fail("expected {} at {}", what, quote(rest_.substr(0, std::min(rest_.find('\n'), kShown))));
}

}  // namespace tenon::syntax
