#include "verify/trials.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <unordered_map>

#include "io/random_inputs.h"

namespace tenon {
namespace {

/// Gives a size from its symbol and the profile's min, opt and max for it.
using Pick = std::function<int64_t(Expr symbol, int64_t min, int64_t opt, int64_t max)>;

InputSizes sizes_by(const Engine& engine, size_t profile, const Pick& pick) {
  const PortableEngine& portable = engine.contents().portable;
  InputSizes sizes = engine.profiles().corner(profile);
  for (size_t input = 0; input < sizes.shapes.size(); ++input) {
    const auto& [min, opt, max, of_values] = engine.profiles()[profile][input];
    const Dims& symbols = of_values ? portable.inputs[input].values
                                    : portable.graph.shape(portable.graph.inputs()[input].value);
    Ints& picked = of_values ? sizes.values[input] : sizes.shapes[input];
    for (size_t i = 0; i < picked.size(); ++i) {
      if (min[i] != max[i]) picked[i] = pick(symbols[i], min[i], opt[i], max[i]);
    }
  }
  return sizes;
}

int64_t half_of(int64_t size) { return (size + 1) / 2; }
int64_t larger(int64_t opt, int64_t max) { return std::min(max, opt + half_of(opt)); }

/// Each symbol goes through its range once, in an order of its own, so that the axes mix.
class Sweep {
 public:
  Sweep(size_t turns, uint64_t seed) : turns_(turns), generator_(seed) {}

  int64_t size(Expr symbol, size_t turn, int64_t least, int64_t most) {
    const auto [entry, is_new] = orders_.try_emplace(symbol, turns_);
    Ints& order = entry->second;
    if (is_new) {
      std::iota(order.begin(), order.end(), 1);
      // The standard's shuffle differs between libraries.
      for (size_t i = order.size(); orders_.size() > 1 && i > 1; --i) {
        std::swap(order[i - 1], order[generator_() % i]);
      }
    }
    return least + (most - least) * order[turn] / static_cast<int64_t>(turns_ + 1);
  }

 private:
  size_t turns_;
  std::mt19937_64 generator_;
  std::unordered_map<Expr, Ints> orders_;
};

}  // namespace

std::vector<ShapeTrial> plan_trials(const Engine& engine, std::optional<size_t> named, size_t sweep,
                                    uint64_t seed) {
  const Profiles& profiles = engine.profiles();
  const bool is_bounded = !engine.contents().portable.profiles.empty();
  std::vector<ShapeTrial> trials;
  for (size_t profile = 0; profile < profiles.size(); ++profile) {
    if (named && profile != *named) continue;
    std::set<std::pair<std::vector<Ints>, std::vector<Ints>>> seen;
    const auto add = [&](const char* label, const Pick& pick) {
      InputSizes sizes = sizes_by(engine, profile, pick);
      if (seen.emplace(sizes.shapes, sizes.values).second) {
        trials.push_back({label, profile, std::move(sizes)});
      }
    };
    add(is_bounded ? "opt" : "typical", [](Expr, int64_t, int64_t opt, int64_t) { return opt; });
    add(is_bounded ? "min" : "smaller", [&](Expr, int64_t min, int64_t opt, int64_t) {
      return is_bounded ? min : std::max(min, half_of(opt));
    });
    add(is_bounded ? "max" : "larger", [&](Expr, int64_t, int64_t opt, int64_t max) {
      return is_bounded ? max : larger(opt, max);
    });
    Sweep sweeper(sweep, seed);
    for (size_t turn = 0; turn < sweep; ++turn) {
      add("sweep", [&](Expr symbol, int64_t min, int64_t opt, int64_t max) {
        if (is_bounded) return sweeper.size(symbol, turn, min, max);
        const int64_t most = std::max(larger(opt, max), std::min<int64_t>(max, sweep + 1));
        return std::max<int64_t>(sweeper.size(symbol, turn, min, most), 1);
      });
    }
  }
  return trials;
}

NamedShapes shapes_by_name(const Engine& engine, const InputSizes& sizes) {
  NamedShapes shapes;
  for (size_t input = 0; input < sizes.shapes.size(); ++input) {
    const PortInfo& port = engine.inputs()[input];
    shapes[port.name] = port.holds_shape ? sizes.values[input] : sizes.shapes[input];
  }
  return shapes;
}

std::vector<NamedTensor> random_inputs(const Engine& engine, const InputSizes& sizes,
                                       uint64_t seed) {
  engine.graph().run_checks(engine.profiles().bind(sizes));
  std::vector<NamedTensor> inputs = random_inputs(engine.graph(), sizes.shapes, seed);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!engine.inputs()[i].holds_shape) continue;
    inputs[i].tensor =
        Tensor::from_integers(inputs[i].tensor.dtype(), sizes.shapes[i], sizes.values[i]);
  }
  return inputs;
}

}  // namespace tenon
