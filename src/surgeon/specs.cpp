#include "surgeon/specs.h"

#include <algorithm>

#include "base/error.h"
#include "base/parsing.h"
#include "surgeon/structure.h"

namespace tenon::surgeon {
namespace {

Names split(std::string_view list, char separator) {
  Names parts(list.empty() ? 0 : 1);
  for (const char letter : list) {
    if (letter == separator) {
      parts.emplace_back();
    } else if (letter != ' ' || !parts.back().empty()) {
      parts.back() += letter;
    }
  }
  for (std::string& part : parts) part.erase(part.find_last_not_of(' ') + 1);
  return parts;
}

std::optional<std::string> inside(const std::string& word, char open, char close) {
  if (word.size() < 2 || word.front() != open || word.back() != close) return std::nullopt;
  return word.substr(1, word.size() - 2);
}

std::string unquoted(const std::string& word) {
  return inside(word, '"', '"').value_or(inside(word, '\'', '\'').value_or(word));
}

/// Whether `type` says something, which then goes into `port`.
bool parse_type(const std::string& type, Port& port) {
  const size_t bracket = type.find('[');
  port.dtype = parse_dtype(type.substr(0, bracket));
  if (port.dtype && bracket == std::string::npos) return true;
  const bool is_list = bracket != std::string::npos;
  const auto axes = is_list ? inside(type.substr(bracket), '[', ']') : std::optional(type);
  if (!axes || type.empty() || (is_list && bracket != 0 && !port.dtype)) return false;
  std::vector<Axis>& shape = port.shape.emplace();
  if (type == "scalar") return true;
  for (const std::string& axis : split(*axes, is_list ? ',' : 'x')) {
    const std::optional<int64_t> size = number_in<int64_t>(axis);
    if (axis.empty() || size.value_or(0) < -1 || (!size && !is_list)) return false;
    shape.push_back(size == -1 || axis == "?" ? Axis{} : Axis{size, size ? "" : axis});
  }
  return true;
}

template <class Number>
std::optional<std::vector<Number>> numbers_in(const Names& words) {
  std::vector<Number> numbers;
  for (const std::string& word : words) {
    const std::optional<Number> number = number_in<Number>(word);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

AttributeValue value_of(const std::string& word) {
  if (const std::optional<std::string> list = inside(word, '[', ']')) {
    Names items = split(*list, ',');
    if (const auto integers = numbers_in<int64_t>(items)) return *integers;
    if (const auto reals = numbers_in<double>(items)) return *reals;
    std::ranges::transform(items, items.begin(), unquoted);
    return items;
  }
  if (const auto integer = number_in<int64_t>(word)) return *integer;
  if (const auto real = number_in<double>(word)) return *real;
  return unquoted(word);
}

}  // namespace

std::vector<Port> parse_ports(const Names& specs, const Model& model) {
  const NameSet known = specs.empty() ? NameSet() : tensors_defined(model.graph);
  std::vector<Port> ports;
  for (const std::string& spec : specs) {
    const size_t colon = known.contains(spec) ? std::string::npos : spec.rfind(':');
    Port& port = ports.emplace_back(spec.substr(0, colon));
    if (colon == std::string::npos || parse_type(spec.substr(colon + 1), port)) continue;
    throw Error(text("\"{}\" is neither a tensor of the model, nor one with a type", spec),
                "write NAME, NAME:[batch,3,224,224] or NAME:float32[batch,3,224,224]");
  }
  return ports;
}

std::vector<Attribute> parse_attributes(const Names& specs) {
  std::vector<Attribute> attributes;
  for (const std::string& spec : specs) {
    const size_t equals = spec.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw Error(text("\"{}\" is not an attribute", spec),
                  "write alpha=0.5, axes=[0,1] or mode=fast");
    }
    const std::string name = spec.substr(0, equals);
    if (std::ranges::count(attributes, name, &Attribute::name) != 0) {
      throw Error(text("attribute \"{}\" is given twice", name), "keep one");
    }
    attributes.push_back({name, value_of(spec.substr(equals + 1))});
  }
  return attributes;
}

std::vector<std::pair<std::string, std::string>> parse_pairs(const Names& specs) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& spec : specs) {
    const size_t equals = spec.rfind('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == spec.size()) {
      throw Error(text("\"{}\" does not say what becomes what", spec), "write OLD=NEW");
    }
    pairs.emplace_back(spec.substr(0, equals), spec.substr(equals + 1));
  }
  return pairs;
}

OperatorName parse_operator(const std::string& spec) {
  const size_t colons = spec.rfind("::");
  const OperatorName name = colons == std::string::npos
                                ? OperatorName{std::nullopt, spec}
                                : OperatorName{spec.substr(0, colons), spec.substr(colons + 2)};
  if (name.op.empty() || name.op.find_first_of(": \t\n") != std::string::npos) {
    throw Error(text("\"{}\" is not the name of an operator", spec), "write OP or DOMAIN::OP");
  }
  return name;
}

}  // namespace tenon::surgeon
