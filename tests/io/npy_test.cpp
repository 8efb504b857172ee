// tests/e2e/test_cli_tensors.py checks valid files against NumPy.

#include "io/npy.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace tenon {
namespace {

std::string file_with(const std::string& header, size_t data_bytes) {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(data_bytes, '\1');
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string file =
      file_with("{'shape': (2, 3), 'fortran_order': False, 'descr': '|u1'}", 6);
  EXPECT_EQ(decode_npy(file), Tensor::from_integers(DType::U8, {2, 3}, Ints(6, 1)));
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THROW(decode_npy(file.substr(0, size)), Error) << size;
  }
}

TEST(Npy, RefusesMalformedHeaders) {
  for (const char* header : {
           "",
           "{'descr':",
           "{'descr': '",
           "{'descr': '<f4', 'shape': (1,)}",
           "{'descr': '<f4', 'fortran_order': False, 'shape': (1",
           "{'descr': '<f4', 'fortran_order': False, 'shape': )",
           "{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}",
           "{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999, 99999999999)}",
           "{'descr': '<U1', 'fortran_order': False, 'shape': (1,)}",
           "{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}",
       }) {
    EXPECT_THROW(decode_npy(file_with(header, 4)), Error) << header;
  }
}

TEST(Npy, RefusesToWriteATypeThatNumPyLacks) {
  EXPECT_THROW(npy_header(Tensor(DType::BF16, {1})), Error);
}

}  // namespace
}  // namespace tenon
