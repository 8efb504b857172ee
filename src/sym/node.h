// The representation behind Expr, shared by the files of this folder alone.
#pragma once

#include "sym/expr.h"

namespace tenon {

struct Expr::Node {
  Kind kind = Kind::Sum;
  std::string name;
  Expr left;
  Expr right;
  std::vector<Term> terms;
  Range range;
  bool has_index = false;
  uint64_t hash = 0;
  /// As it would be printed: its atoms, each time that they occur, and how deep they nest.
  size_t atoms = 0;
  int depth = 0;
};

struct ExprAccess {
  static const Expr::Node& node(Expr e) { return *e.node_; }
  /// Fills in the node's derived fields, and returns the one expression of that structure.
  static Expr intern(Expr::Node node);
};

namespace sym {

/// An atom as it stands, or a constant if its range leaves one value.
Expr make_atom(Expr::Kind kind, Expr left, Expr right = 0);
/// Sorts and merges `terms`, whose factors are atoms in any order.
Expr make_sum(std::vector<Term> terms);
/// An atom of `kind` on new operands, simplified.
Expr apply_atom(Expr::Kind kind, Expr left, Expr right);
int64_t fold_atom(Expr::Kind kind, int64_t left, int64_t right);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

Range range_of_atom(Expr::Kind kind, Range left, Range right);
Range range_of_sum(const std::vector<Term>& terms);

}  // namespace sym
}  // namespace tenon
