// NumPy's .npy format, and the headerless elements that follow its header.
#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace tenon {

/// Takes format versions 1 to 3, in either byte order and either axis order.
Tensor decode_npy(std::string_view file);

/// What goes before the tensor's bytes to make a .npy file. Throws for a type that NumPy lacks.
std::string npy_header(const Tensor& tensor);

/// A copy of little-endian, row-major elements. Throws unless their size is exactly right.
Tensor decode_raw(DType dtype, const Ints& shape, std::string_view bytes);

}  // namespace tenon
