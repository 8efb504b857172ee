// Turns the sizes of an engine's outputs into TensorRT's expressions.
#pragma once

#include <NvInferRuntime.h>

#include <map>
#include <string>

namespace trt_guest {

using Symbols = std::map<std::string, const nvinfer1::IDimensionExpr*, std::less<>>;

/// `text` is from TenonPortInfo::axis_names, such as `2*n + floordiv(h + 1, 2)`. Throws for a name
/// that is not among `symbols`, which is that of a size that depends on data.
const nvinfer1::IDimensionExpr* parse_size(std::string_view text, const Symbols& symbols,
                                           nvinfer1::IExprBuilder& builder);

}  // namespace trt_guest
