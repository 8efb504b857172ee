// Shapes as the command line spells them.
#pragma once

#include <optional>
#include <string_view>

#include "engine/ports.h"

namespace tenon {

/// Each SPEC is `a:1x3x224x224,b:[1,128],c:1,128,d:scalar`. A name ends at its last colon and may
/// stand in single quotes. Throws if one name gets two different shapes.
NamedShapes parse_shapes(const std::vector<std::string>& specs);

/// The same syntax for the elements of inputs, which may be negative.
NamedShapes parse_values(std::string_view spec);

/// As a SPEC, such as `a:1x3,b:scalar`.
std::string describe_shapes(const std::vector<NamedTensor>& tensors);

/// Sizes with any of `separators` between them, and perhaps spaces. Empty text has no sizes.
std::optional<Ints> parse_sizes(std::string_view list, std::string_view separators,
                                bool may_be_negative = false);

}  // namespace tenon
