// One pass over a row keeps only what beats the last of the best so far, which soon is very little.
#include <array>

#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/ranking.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

/// Elements whose keys are made, and tested, in one vector loop.
constexpr int64_t kBlock = 64;
/// Up to this many are kept in order all along.
constexpr int64_t kFew = 8;

struct Problem {
  int64_t length = 0;
  int64_t count = 0;
  bool largest = true;
  size_t element_bytes = 0;

  /// How many entries gather before the worse ones are dropped.
  int64_t room() const { return std::min(length, 2 * count + 2 * kBlock); }
};

/// The best element gets the least key.
template <class K>
using MakeKeys = void (*)(K* keys, const std::byte* from, int64_t count, bool largest);

template <class T>
void make_keys(Key<T>* keys, const std::byte* from, int64_t count, bool largest) {
  const auto* numbers = reinterpret_cast<const T*>(from);
  const Key<T> flip = largest ? -1 : 0;
  for (int64_t i = 0; i < count; ++i) keys[i] = key_of(static_cast<Computed<T>>(numbers[i])) ^ flip;
}

/// The best entries of a row, from its elements in their order.
template <class K, class E>
class Leaders {
 public:
  Leaders(const Problem& problem, E* entries)
      : entries_(entries), count_(problem.count), room_(problem.room()) {}

  void offer(const K* keys, int64_t first, int64_t size) {
    if (count_ == 1) return keep_best(keys, first, size);
    if (size_ + size > room_) drop_the_worse();
    if (has_limit_) {
      int any = 0;
      for (int64_t i = 0; i < size; ++i) any |= keys[i] < limit_ ? 1 : 0;
      if (any == 0) return;
    }
    if (count_ <= kFew) return insert(keys, first, size);
    // No branch: whether an element stays cannot be predicted.
    int64_t end = size_;
    const bool takes_all = !has_limit_;
    for (int64_t i = 0; i < size; ++i) {
      entries_[end] = entry_of<E>(keys[i], first + i);
      end += static_cast<int64_t>(takes_all) | static_cast<int64_t>(keys[i] < limit_);
    }
    size_ = end;
  }

  void write(int64_t* out) {
    if (count_ > kFew) {
      if (size_ > count_ + kBlock) drop_the_worse();
      sort_entries(entries_, size_);
    }
    for (int64_t i = 0; i < count_; ++i) out[i] = position_in(entries_[i]);
  }

 private:
  void keep_best(const K* keys, int64_t first, int64_t size) {
    K least = keys[0];
    for (int64_t i = 0; i < size; ++i) least = keys[i] < least ? keys[i] : least;
    if (has_limit_ && least >= limit_) return;
    entries_[0] = entry_of<E>(least, first + (std::find(keys, keys + size, least) - keys));
    set_limit();
  }

  void insert(const K* keys, int64_t first, int64_t size) {
    for (int64_t i = 0; i < size; ++i) {
      if (has_limit_ && keys[i] >= limit_) continue;
      const E entry = entry_of<E>(keys[i], first + i);
      int64_t place = has_limit_ ? size_ - 1 : size_++;
      for (; place > 0 && entry < entries_[place - 1]; --place)
        entries_[place] = entries_[place - 1];
      entries_[place] = entry;
      if (size_ == count_) set_limit();
    }
  }

  void drop_the_worse() {
    if (size_ <= count_) return;
    select_entries(entries_, size_, count_);
    size_ = count_;
    set_limit();
  }

  void set_limit() {
    limit_ = static_cast<K>(key_in(entries_[count_ - 1]));
    has_limit_ = true;
  }

  E* entries_;
  int64_t count_;
  int64_t room_;
  int64_t size_ = 0;
  /// Once there are `count_` entries: the key that a later element must be below.
  K limit_ = 0;
  bool has_limit_ = false;
};

template <class K, class E>
Action rank_rows(const RoutineTask& task, Preparation& preparation, MakeKeys<K> make) {
  const Operand x = Operand::of(task.operands[0], preparation.sizes);
  const Operand out = Operand::of(task.out, preparation.sizes);
  const Problem problem{x.shape.back(), out.shape.back(),
                        std::get<op::TopK>(task.operation).largest, byte_size(x.dtype)};
  const int64_t rows = out.elements() / problem.count;
  const int threads = threads_for(x.elements() + 16 * out.elements(), preparation);
  preparation.need_local(problem.room() * sizeof(E));
  return [=](const Machine& machine) {
    const auto* from = x.address<const std::byte>(machine);
    auto* to = out.address<int64_t>(machine);
    split_work(threads, rows, [&](int thread, int64_t begin, int64_t end) {
      std::array<K, kBlock> keys;
      for (int64_t row = begin; row < end; ++row) {
        Leaders<K, E> leaders(problem, reinterpret_cast<E*>(machine.local[thread]));
        for (int64_t first = 0; first < problem.length; first += kBlock) {
          const int64_t size = std::min(kBlock, problem.length - first);
          make(keys.data(), from + (row * problem.length + first) * problem.element_bytes, size,
               problem.largest);
          leaders.offer(keys.data(), first, size);
        }
        leaders.write(to + row * problem.count);
      }
    });
  };
}

Step prepare(const RoutineTask& task, Preparation& preparation) {
  const View& x = task.operands[0];
  const bool is_long = preparation.sizes.evaluate(x.shape.back()) > UINT32_MAX;
  return {with_number_type(x.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) < 8) {
      if (!is_long) return rank_rows<int32_t, Entry>(task, preparation, make_keys<T>);
    }
    return rank_rows<Key<T>, WideEntry>(task, preparation, make_keys<T>);
  })};
}

}  // namespace

std::unique_ptr<CompiledTask> compile_top_k(const RoutineTask& task) {
  return one_step(task, "tenon filter and sort", prepare);
}

}  // namespace tenon::cpu
