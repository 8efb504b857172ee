// Changes a field of an ONNX model. Changes to its bytes seldom leave it readable.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon::test {

/// Nothing if `bytes` are no model.
std::optional<std::string> mutate_model(std::string_view bytes, unsigned seed);

}  // namespace tenon::test
