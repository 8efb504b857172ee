#include "io/shape_spec.h"

#include "base/error.h"
#include "base/parsing.h"

namespace tenon {
namespace {

/// Scripts that were saved on Windows leave a carriage return after their last argument.
std::string_view trimmed(std::string_view word) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = word.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return word.substr(first, word.find_last_not_of(kBlanks) + 1 - first);
}

bool strip_enclosing(std::string_view& word, char open, char close) {
  if (word.size() < 2 || word.front() != open || word.back() != close) return false;
  word = word.substr(1, word.size() - 2);
  return true;
}

/// Whether the text up to the next comma is a number, as in `a:1,3,224,224`.
bool starts_with_size(std::string_view rest) {
  const std::string_view word = trimmed(rest.substr(0, rest.find(',')));
  return !word.empty() && word.find_first_not_of("-0123456789") == std::string_view::npos;
}

/// Splits at the commas that are outside brackets and a quoted name, and not between sizes.
std::vector<std::string_view> split_entries(std::string_view spec) {
  std::vector<std::string_view> entries;
  size_t start = 0;
  char awaited = 0;
  for (size_t at = 0; at < spec.size(); ++at) {
    if (awaited != 0) {
      if (spec[at] == awaited) awaited = 0;
    } else if (spec[at] == '[') {
      awaited = ']';
    } else if (spec[at] == '\'' && at == start) {
      awaited = '\'';
    } else if (spec[at] == ',' && !starts_with_size(spec.substr(at + 1))) {
      entries.push_back(spec.substr(start, at - start));
      start = at + 1;
    }
  }
  entries.push_back(spec.substr(start));
  return entries;
}

std::optional<Ints> parse_shape(std::string_view shape, bool of_values) {
  if (shape == "scalar") return Ints{};
  const bool is_list =
      strip_enclosing(shape, '[', ']') || shape.find(',') != std::string_view::npos;
  return parse_sizes(shape, is_list ? "," : "xX", of_values);
}

void add_entry(NamedShapes& shapes, std::string_view entry, bool of_values) {
  const size_t colon = entry.rfind(':');
  const bool has_name = colon != std::string_view::npos && colon != 0;
  const std::optional<Ints> shape =
      has_name ? parse_shape(trimmed(entry.substr(colon + 1)), of_values) : std::nullopt;
  if (!shape && of_values) {
    throw Error(text("\"{}\" is not a name and its values", entry),
                "write NAME:[1,-1,64] or NAME:5");
  }
  if (!shape) {
    throw Error(text("\"{}\" is not a name and a shape", entry),
                "write NAME:1x3x224x224, NAME:[1,3,224,224] or NAME:scalar, with sizes of 0 or "
                "more, and commas between inputs");
  }
  if (!of_values) element_count(*shape);  // Throws for a shape that no tensor could have.
  std::string_view name = entry.substr(0, colon);
  strip_enclosing(name, '\'', '\'');
  const Ints& kept = shapes.emplace(name, *shape).first->second;
  if (kept != *shape) {
    throw Error(text("\"{}\" is given two shapes, {} and {}", name, kept, *shape), "keep one");
  }
}

}  // namespace

NamedShapes parse_shapes(const std::vector<std::string>& specs) {
  NamedShapes shapes;
  for (const std::string& spec : specs) {
    for (const std::string_view entry : split_entries(spec))
      add_entry(shapes, trimmed(entry), false);
  }
  return shapes;
}

NamedShapes parse_values(std::string_view spec) {
  NamedShapes values;
  for (const std::string_view entry : split_entries(spec)) add_entry(values, trimmed(entry), true);
  return values;
}

std::string describe_shapes(const std::vector<NamedTensor>& tensors) {
  std::vector<std::string> entries;
  entries.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    entries.push_back(text("{}:{}", name, shape_spec(tensor.shape())));
  }
  return join(entries, ",");
}

std::optional<Ints> parse_sizes(std::string_view list, std::string_view separators,
                                bool may_be_negative) {
  Ints sizes;
  if (trimmed(list).empty()) return sizes;
  while (true) {
    const size_t end = list.find_first_of(separators);
    const std::optional<int64_t> size = number_in<int64_t>(trimmed(list.substr(0, end)));
    if (!size || (*size < 0 && !may_be_negative)) return {};
    sizes.push_back(*size);
    if (end == std::string_view::npos) return sizes;
    list.remove_prefix(end + 1);
  }
}

}  // namespace tenon
