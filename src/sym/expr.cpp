// Interning, and the ring operations on polynomials.
#include "sym/expr.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "base/error.h"
#include "sym/node.h"
#include "sym/pool.h"

namespace tenon {
namespace {

using Node = Expr::Node;
using Kind = Expr::Kind;

uint64_t mix(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019;
  return mixed ^ (mixed >> 29);
}

uint64_t hash_of(const Node& node) {
  uint64_t hash =
      mix(mix(mix(1, static_cast<uint64_t>(node.kind)), node.left.hash()), node.right.hash());
  for (const char letter : node.name) hash = mix(hash, letter);
  for (const Term& term : node.terms) {
    hash = mix(hash, term.coefficient);
    for (const Expr factor : term.factors) hash = mix(hash, factor.hash());
  }
  return mix(mix(hash, node.range.min), node.range.max);
}

struct NodeHash {
  size_t operator()(const Node& node) const { return node.hash; }
};

struct NodeEqual {
  bool operator()(const Node& a, const Node& b) const {
    return a.kind == b.kind && a.name == b.name && a.left == b.left && a.right == b.right &&
           a.terms == b.terms && a.range == b.range;
  }
};

using Table = std::unordered_set<Node, NodeHash, NodeEqual>;

/// That of the pool which this thread is filling, if any.
thread_local Table* pool_table = nullptr;

/// The order of atoms never depends on addresses: generated code must be reproducible.
bool atom_before(Expr a, Expr b) {
  const Node& x = ExprAccess::node(a);
  const Node& y = ExprAccess::node(b);
  return std::tie(x.kind, x.name, x.hash) < std::tie(y.kind, y.name, y.hash);
}

bool term_before(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, atom_before);
}

bool is_repeated_condition(Expr a, Expr b) { return a == b && a.range() == Range{0, 1}; }

[[noreturn]] void overflow() {
  throw Error("a size overflows 64 bits", "check the model's shapes and the shape ranges");
}

// Every walk over an expression takes time for each atom and stack for each level. The Graph's
// parser allows more levels, so that what was built can be read back.
constexpr size_t kMostAtoms = 100'000;
constexpr int kDeepest = 256;

[[noreturn]] void too_involved() {
  throw Error(text("the expression for a size exceeds the limit of {} parts or {} levels",
                   kMostAtoms, kDeepest),
              "fix some of the dynamic axes that it depends on");
}

size_t atoms_of(Expr e) { return e.is_constant() ? 0 : ExprAccess::node(e).atoms; }

void measure(Node& node) {
  const auto count = [&](Expr part) {
    node.atoms += atoms_of(part);
    if (!part.is_constant()) node.depth = std::max(node.depth, ExprAccess::node(part).depth);
  };
  for (const Term& term : node.terms) std::ranges::for_each(term.factors, count);
  if (node.kind != Kind::Index) count(node.left);
  count(node.right);
  if (node.kind != Kind::Sum) ++node.atoms, ++node.depth;
  if (node.atoms > kMostAtoms || node.depth > kDeepest) too_involved();
}

}  // namespace

Expr ExprAccess::intern(Node node) {
  measure(node);
  node.hash = hash_of(node);
  node.has_index = node.kind == Kind::Index || node.left.has_index() || node.right.has_index();
  for (const Term& term : node.terms) {
    node.has_index |= std::ranges::any_of(term.factors, &Expr::has_index);
  }
  // Never destroyed: expressions in other static objects may outlive this file's.
  static auto& mutex = *new std::mutex;
  static auto& table = *new Table;
  const auto expression = [](const Node& interned) {
    Expr result;
    result.node_ = &interned;
    return result;
  };
  // The pool comes first, since another thread may since have made its like in the shared table.
  if (pool_table != nullptr) {
    if (const auto own = pool_table->find(node); own != pool_table->end()) return expression(*own);
  }
  const std::scoped_lock lock(mutex);
  Table& home = pool_table != nullptr && !table.contains(node) ? *pool_table : table;
  return expression(*home.insert(std::move(node)).first);
}

void ExpressionPool::collect(const std::function<void()>& work) {
  TENON_ASSERT(pool_table == nullptr);
  if (!table_) table_ = std::make_shared<Table>();
  pool_table = static_cast<Table*>(table_.get());
  try {
    work();
  } catch (...) {
    pool_table = nullptr;
    throw;
  }
  pool_table = nullptr;
}

int64_t sym::checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t sym::checked_multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

Expr sym::make_atom(Kind kind, Expr left, Expr right) {
  const Range range = range_of_atom(kind, left.range(), right.range());
  if (range.min == range.max) return range.min;
  return ExprAccess::intern({.kind = kind, .left = left, .right = right, .range = range});
}

Expr sym::make_sum(std::vector<Term> terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, atom_before);
    const auto repeats = std::ranges::unique(term.factors, is_repeated_condition);
    term.factors.erase(repeats.begin(), repeats.end());
  }
  std::ranges::sort(terms, term_before);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged.size() == 1) {
    const Term& only = merged.front();
    if (only.factors.empty()) return only.coefficient;
    if (only.factors.size() == 1 && only.coefficient == 1) return only.factors.front();
  }
  const Range range = range_of_sum(merged);
  return ExprAccess::intern({.kind = Kind::Sum, .terms = std::move(merged), .range = range});
}

Expr Expr::symbol(std::string name, Range range) {
  TENON_ASSERT(range.min <= range.max);
  if (range.min == range.max) return range.min;
  return ExprAccess::intern({.kind = Kind::Symbol, .name = std::move(name), .range = range});
}

Expr Expr::index(std::string name, Expr extent) {
  const int64_t most = extent.range().max;
  const Range range{0, most == Range{}.max ? most : std::max<int64_t>(most, 1) - 1};
  return ExprAccess::intern(
      {.kind = Kind::Index, .name = std::move(name), .left = extent, .range = range});
}

Kind Expr::kind() const { return is_constant() ? Kind::Constant : node_->kind; }
Range Expr::range() const { return is_constant() ? Range{value_, value_} : node_->range; }
bool Expr::has_index() const { return !is_constant() && node_->has_index; }
uint64_t Expr::hash() const { return is_constant() ? mix(0, value_) : node_->hash; }
const std::string& Expr::name() const { return node_->name; }
Expr Expr::left() const { return node_->left; }
Expr Expr::right() const { return node_->right; }

int64_t Expr::value() const {
  TENON_ASSERT(is_constant());
  return value_;
}

std::vector<Term> Expr::terms() const {
  if (is_constant()) return value_ == 0 ? std::vector<Term>{} : std::vector{Term{value_, {}}};
  return node_->kind == Kind::Sum ? node_->terms : std::vector{Term{1, {*this}}};
}

Expr operator+(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return sym::checked_add(a.value(), b.value());
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms = a.terms();
  for (Term& term : b.terms()) terms.push_back(std::move(term));
  return sym::make_sum(std::move(terms));
}

Expr operator*(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return sym::checked_multiply(a.value(), b.value());
  if (a == 1) return b;
  if (b == 1) return a;
  const std::vector<Term> others = b.terms();
  const std::vector<Term> own = a.terms();
  if (atoms_of(a) * others.size() + atoms_of(b) * own.size() > 16 * kMostAtoms) too_involved();
  std::vector<Term> terms;
  for (const Term& term : own) {
    for (const Term& other : others) {
      Term& both = terms.emplace_back(term);
      both.coefficient = sym::checked_multiply(term.coefficient, other.coefficient);
      both.factors.insert(both.factors.end(), other.factors.begin(), other.factors.end());
    }
  }
  return sym::make_sum(std::move(terms));
}

Expr operator-(Expr a) { return a * -1; }
Expr operator-(Expr a, Expr b) { return a == b ? 0 : a + -b; }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr factor : factors) result = result * factor;
  return result;
}

Dims to_dims(const std::vector<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<std::vector<int64_t>> static_sizes(const Dims& dims) {
  std::vector<int64_t> sizes;
  for (const Expr dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    sizes.push_back(dim.value());
  }
  return sizes;
}

}  // namespace tenon
