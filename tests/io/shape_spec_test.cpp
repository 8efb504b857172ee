#include "io/shape_spec.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace tenon {
namespace {

TEST(ShapeSpec, TakesEverySpelling) {
  const NamedShapes expected{{"a", {1, 3}}, {"b", {}}};
  for (const char* spec : {"a:1x3,b:scalar", "a:1X3,b:", "a:1,3,b:scalar", "b:[],a: 1, 3",
                           "a:[1,3],b:[]", "b:scalar, a:[ 1, 3 ]", "'a':1x3,'b':scalar",
                           "a:1x3,b:scalar,a:1x3", "a:1x3,\tb:scalar\r\n"}) {
    EXPECT_EQ(parse_shapes({spec}), expected) << spec;
  }
  EXPECT_EQ(parse_shapes({"a:1x3", "b:scalar"}), expected);
}

TEST(ShapeSpec, ANameEndsAtTheLastColon) {
  const NamedShapes expected{
      {"camera/image:0", {2, 0}}, {"onnx::Where_1", {7}}, {"x[0]", {1}}, {"a,b", {4}}};
  EXPECT_EQ(parse_shapes({"camera/image:0:2x0,onnx::Where_1:[7],x[0]:1,'a,b':4"}), expected);
}

TEST(ShapeSpec, RefusesWhatItCannotRead) {
  for (const char* spec : {"", "a", "1x3", ":1x3", "a:1x", "a:x3", "a:-1x3", "a:1.5", "a:1x3,4",
                           "a:1,-3", "1,3", "a:[1],3", "a:[1,3", "a:[1x3]", "a:1x3,",
                           "a:99999999999999999999", "a:4000000000x4000000000", "a:1,a:2"}) {
    EXPECT_THROW(parse_shapes({spec}), Error) << spec;
  }
}

}  // namespace
}  // namespace tenon
