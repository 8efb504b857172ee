#include "ir/emitter.h"

#include <gtest/gtest.h>

#include "base/format.h"

namespace tenon {
namespace {

TEST(BroadcastShape, OfManySymbolsFollowsNumPyAndStaysSmall) {
  Dims shape{1};
  std::vector<Expr> symbols;
  for (int i = 0; i < 20; ++i) {
    shape = broadcast_shape(shape, {symbols.emplace_back(Expr::symbol(text("d{}", i)))});
  }
  EXPECT_LT(to_string(shape[0]).size(), 1000);
  for (const int64_t size : {0, 1, 7}) {
    Bindings sizes;
    for (const Expr symbol : symbols) sizes.set(symbol, 1);
    sizes.set(symbols[3], size);
    sizes.set(symbols[11], size);
    EXPECT_EQ(sizes.evaluate(shape[0]), size);
  }
}

}  // namespace
}  // namespace tenon
