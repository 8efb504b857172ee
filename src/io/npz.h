// NumPy's .npz format: a zip archive with one .npy file per name.
#pragma once

#include <string>
#include <vector>

#include "base/tensor.h"

namespace tenon {

/// Takes compressed archives too.
std::vector<NamedTensor> read_npz(const std::string& path);

/// Does not compress. A failure leaves whatever was at `path` untouched.
void write_npz(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace tenon
