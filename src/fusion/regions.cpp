// Regions grow forwards from reductions and anchors. Then, going backwards, each remaining node is
// either inlined into whoever reads it or becomes a pointwise region.
#include "fusion/regions.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/format.h"
#include "fusion/explain.h"
#include "fusion/indexing.h"

namespace tenon {
namespace {

/// Bounds a kernel's compile time, and the depth to which its builder recurses.
constexpr size_t kMostMembers = 96;
constexpr int kMostInlined = 192;
/// A reshape or a mirrored pad may double an index expression, so only so many follow each other.
constexpr int kMostDoublings = 5;
/// In additions: the most work that is redone for each element that a broadcast repeats.
constexpr int kMostRepeatedCost = 3;
constexpr int kCostOfCostly = 4;
constexpr int kNone = -1;

/// One way in which a value is read: by which region, and through which chain of index maps.
struct Reading {
  int region = 0;
  uint64_t path = 0;
  auto operator<=>(const Reading&) const = default;
};

struct Demand {
  std::set<Reading> readings;
  /// An anchor reads it, perhaps through views.
  bool in_memory = false;
  /// Some elements are read many times.
  bool repeated = false;
  int doublings = 0;
};

uint64_t extended(uint64_t path, uint64_t step) { return (path ^ (step + 1)) * 0x100000001b3; }

bool doubles_indices(const Node& node) {
  const auto* pad = node.as<op::Pad>();
  return node.is<op::Reshape>() || (pad != nullptr && pad->mode != PadMode::Constant);
}

class Partition {
 public:
  /// `declined` is given the reasons, if it is not null.
  Partition(const Graph& graph, const Uses& uses, bool fusion,
            std::vector<Declined>* declined = nullptr)
      : graph_(graph),
        uses_(uses),
        fusion_(fusion),
        declined_(declined),
        owner_(graph.size(), kNone),
        cost_(graph.size()),
        is_coordinate_(graph.size()),
        demands_(graph.size()) {}

  std::vector<Region> run() {
    const Values values = graph_.values();
    for (const Value value : values) {
      if (graph_.node(value).is<op::Reduce>() && !is_owned(value)) open(grow(value));
    }
    // Backwards, so that of two anchors that meet in an addition the later takes it.
    for (const Value value : values | std::views::reverse) {
      if (is_anchor(graph_.node(value))) open(grow(value));
    }
    if (declined_ != nullptr) {
      for (const Region& region : regions_) explain_end(region);
    }
    for (const Value value : values) estimate_cost(value);
    for (const Value value : values | std::views::reverse) place(value);
    std::ranges::sort(regions_, {}, &Region::exit);
    return std::move(regions_);
  }

 private:
  using Members = std::vector<Region::Member>;

  bool is_owned(Value value) const { return owner_[value.id] != kNone; }

  bool may_join(Value a, Value b) const {
    return fusion_ || graph_.node(a).origins == graph_.node(b).origins;
  }

  void open(Members members) {
    for (const auto& member : members) owner_[member.value.id] = static_cast<int>(regions_.size());
    regions_.push_back({std::move(members), std::nullopt});
    inlined_.push_back(0);
  }

  /// The longest run of followers after which only one value is still wanted from outside.
  Members grow(Value seed) const {
    Members members{{seed}};
    if (graph_.node(seed).is<op::Attention>() || is_routine(graph_.node(seed))) return members;
    size_t best = 1;
    std::set<Value> waiting;
    while (members.size() < kMostMembers && !uses_.is_output(members.back().value)) {
      const Values& users = uses_.users(members.back().value);
      waiting.insert(users.begin(), users.end());
      if (waiting.empty()) break;
      const Value next = waiting.extract(waiting.begin()).value();
      const std::optional<bool> inner = admit(members, next);
      if (!inner) break;
      members.push_back({next, *inner});
      const Node& node = graph_.node(next);
      const bool worth_storing = node.is<op::Reshape>() ? uses_.is_output(next) : !is_view(node);
      if (waiting.empty() && worth_storing) best = members.size();
    }
    members.resize(best);
    return members;
  }

  /// Whether `value` would be an inner member, or nothing if it cannot be one at all.
  std::optional<bool> admit(const Members& members, Value value) const {
    const Node& seed = graph_.node(members.front().value);
    const Node& node = graph_.node(value);
    if (is_owned(value) || !may_join(members.front().value, value)) return std::nullopt;
    std::optional<bool> inner;
    for (const Value input : node.inputs) {
      const auto member = std::ranges::find(members, input, &Region::Member::value);
      if (member == members.end()) continue;
      if (inner && *inner != member->inner) return std::nullopt;
      inner = member->inner;
    }
    if (node.is<op::Map, op::Cast, op::BitCast>()) {
      return seed.is<op::MatMul>() && is_residual_of_reduction(value) ? std::nullopt : inner;
    }
    // A convolution's result is channels last, which a reshape would have to undo.
    if (node.is<op::Reshape>()) return seed.is<op::Reduce, op::MatMul>() ? inner : std::nullopt;
    const auto* rows = seed.as<op::Reduce>();
    if (rows == nullptr) return std::nullopt;
    const Dims& whole = graph_.shape(seed.inputs.front());
    const Dims& operand = graph_.shape(node.inputs.front());
    if (node.is<op::Broadcast>() && inner == false && operand == seed.type.shape &&
        node.type.shape == whole) {
      return true;
    }
    const auto* reduce = node.as<op::Reduce>();
    if (reduce != nullptr && inner == true && operand == whole && reduce->axes == rows->axes) {
      return false;
    }
    return std::nullopt;
  }

  /// Says why the elementwise work that follows a grown region, if any does, is no part of it.
  void explain_end(const Region& region) const {
    const Node& seed = graph_.node(region.seed());
    Value last = region.exit();
    for (auto next = uses_.only_user(last);
         next && graph_.node(*next).is<op::Result, op::Reshape, op::Transpose>();
         next = uses_.only_user(last)) {
      last = *next;
    }
    const Values& users = uses_.users(last);
    const auto follower =
        std::ranges::find_if(users, [&](Value user) { return graph_.node(user).is<op::Map>(); });
    if (follower == users.end()) return;

    std::string reason = "the result is read by several nodes, and not all of them can join";
    if (seed.is<op::Attention>() || is_routine(seed)) {
      reason = "it is a kernel of its own, which nothing fuses with";
    } else if (uses_.is_output(last)) {
      reason = "the result is an output, or is read by a later stage";
    } else if (is_owned(*follower)) {
      const Value rival = regions_[owner_[follower->id]].seed();
      reason = text("it went to the step of {}", describe(graph_.node(rival).origins));
    } else if (seed.is<op::MatMul>() && is_residual_of_reduction(*follower)) {
      reason = "the sum is cheaper inside the norm that reads it";
    } else if (users.size() == 1 && last != region.exit()) {
      reason = "a reshape or a transposition lies between, which this step cannot write through";
    } else if (region.members.size() + 1 >= kMostMembers) {
      reason = "the step has as many nodes as one kernel takes";
    } else if (users.size() == 1) {
      reason = "its result is read by several nodes, and not all of them can join";
    }
    declined_->push_back({text("fusing into {}", describe(seed.origins)),
                          graph_.node(*follower).origins, std::move(reason)});
  }

  /// The sum that a norm alone reads is cheaper inside that norm.
  bool is_residual_of_reduction(Value value) const {
    const Node& node = graph_.node(value);
    if (node.inputs.size() != 2 || uses_.is_output(value)) return false;
    for (const Value input : node.inputs) {
      if (graph_.node(input).is<op::Broadcast, op::Constant>()) return false;
    }
    const std::optional<Value> user = uses_.only_user(value);
    if (user && graph_.node(*user).is<op::Cast>()) value = *user;
    const Values& users = uses_.users(value);
    return users.size() > 1 && graph_.node(users.front()).is<op::Reduce>() &&
           std::ranges::all_of(
               users, [&](Value other) { return owner_[other.id] == owner_[users.front().id]; });
  }

  /// The arithmetic behind one element, if everything that can be were inlined.
  void estimate_cost(Value value) {
    if (is_owned(value)) return;
    const Node& node = graph_.node(value);
    int cost = node.is<op::Pad, op::Concat, op::Gather>() ? 1 : 0;
    if (const auto* map = node.as<op::Map>()) {
      cost = info(map->function).is_costly ? kCostOfCostly : 1;
    }
    for (const Value input : node.inputs) cost += cost_[input.id];
    is_coordinate_[value.id] =
        !node.is<op::Input>() && node.type.rank() <= 1 &&
        std::ranges::all_of(node.inputs, [&](Value input) { return is_coordinate_[input.id]; });
    // Slices read it in several ways, so it will be in memory.
    const auto slices = [&](Value user) { return graph_.node(user).is<op::Slice>(); };
    const bool is_stored = node.is<op::Map>() && !is_coordinate_[value.id] &&
                           std::ranges::count_if(uses_.users(value), slices) > 1;
    cost_[value.id] = is_stored ? 0 : std::min(cost, kMostInlined);
  }

  /// Why `value` cannot be inlined, or nothing if it is.
  std::string_view obstacle_to_inlining(Value value) {
    const Node& node = graph_.node(value);
    const Demand& demand = demands_[value.id];
    if (uses_.is_output(value)) return "it is an output, or is read by a later stage";
    if (doubles_indices(node) && demand.doublings >= kMostDoublings) {
      return "the index arithmetic of so many reshapes would be too long";
    }
    if (is_view(node)) return {};
    if (demand.in_memory) return "a convolution, product, pool or routine reads it from memory";
    if (node.is<op::Iota, op::FromDims>()) return {};
    for (const Reading& reading : demand.readings) {
      if (!may_join(value, regions_[reading.region].seed())) return "fusion is off";
      if (++inlined_[reading.region] > kMostInlined) {
        return "its reader has as many nodes as one kernel takes";
      }
    }
    if (node.is<op::Cast, op::BitCast>()) {
      const Value operand = node.inputs.front();
      const bool widens = byte_size(node.type.dtype) >= byte_size(graph_.dtype(operand));
      if (widens || cost_[operand.id] == 0) return {};
    }
    if (demand.readings.size() > 1 && !is_coordinate_[value.id]) {
      return "it is read in several ways, and would be computed for each";
    }
    if (demand.repeated && cost_[value.id] > kMostRepeatedCost) {
      return "it is costly, and a broadcast or a gather would repeat the work";
    }
    return {};
  }

  /// The region that reduces `value`, if that runs before any other reader and can store it.
  int host_of(Value value) const {
    if (!fusion_ || !graph_.node(value).is<op::Map>()) return kNone;
    const std::set<Reading>& readings = demands_[value.id].readings;
    const auto exit_of = [&](const Reading& reading) { return regions_[reading.region].exit(); };
    const int first = readings.empty() ? kNone : std::ranges::min(readings, {}, exit_of).region;
    if (first == kNone || regions_[first].side_output) return kNone;
    const Node& seed = graph_.node(regions_[first].seed());
    if (!seed.is<op::Reduce>()) return kNone;
    Value reduced = seed.inputs.front();
    if (graph_.node(reduced).is<op::Cast>() && !is_owned(reduced)) {
      reduced = graph_.node(reduced).inputs.front();
    }
    const bool read_one_way = std::ranges::count(readings, first, &Reading::region) == 1;
    return reduced == value && read_one_way ? first : kNone;
  }

  /// How a member's operands from outside its region are read.
  Demand demand_of_member(Value value) const {
    const int region = owner_[value.id];
    const Node& node = graph_.node(value);
    if (is_anchor(node)) return {{{region, value.id}}, true, false};
    const Members& members = regions_[region].members;
    const bool reduces = node.is<op::Reduce>();
    uint64_t path = reduces || std::ranges::find(members, value, &Region::Member::value)->inner;
    for (const Expr size : graph_.shape(reduces ? node.inputs.front() : value)) {
      path = extended(path, size.hash());
    }
    return {{{region, path}}, false, false};
  }

  void place(Value value) {
    const Node& node = graph_.node(value);
    if (node.is<op::Input, op::Constant, op::Result>()) return;
    Demand demand;
    if (is_owned(value)) {
      demand = demand_of_member(value);
    } else if (const std::string_view obstacle = obstacle_to_inlining(value); obstacle.empty()) {
      demand = std::move(demands_[value.id]);
    } else if (const int host = host_of(value); host != kNone) {
      regions_[host].side_output = value;
      demand = demand_of_member(regions_[host].seed());
    } else {
      if (declined_ != nullptr && !node.origins.empty() && !uses_.users(value).empty()) {
        declined_->push_back({"fusing into its readers", node.origins, std::string(obstacle)});
      }
      open({{value}});
      demand = demand_of_member(value);
    }
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) pass_on(demand, value, slot);
  }

  void pass_on(const Demand& demand, Value value, size_t slot) {
    const Node& node = graph_.node(value);
    Demand& operand = demands_[node.inputs[slot].id];
    const bool gathered = node.is<op::Gather>() && slot == 0;
    const bool moves = is_view(node) || node.is<op::Pad, op::Concat>() || gathered;
    for (Reading reading : demand.readings) {
      if (moves) reading.path = extended(extended(reading.path, value.id), slot);
      operand.readings.insert(reading);
    }
    operand.doublings =
        std::max(operand.doublings, demand.doublings + (doubles_indices(node) ? 1 : 0));
    // A Scatter's data is computed straight into its result.
    operand.in_memory |= demand.in_memory && !(node.is<op::Scatter>() && slot == 0);
    operand.repeated |= demand.repeated || gathered || node.is<op::Broadcast>();
  }

  const Graph& graph_;
  const Uses& uses_;
  bool fusion_;
  std::vector<Declined>* declined_;
  std::vector<Region> regions_;
  std::vector<int> inlined_;
  std::vector<int> owner_;
  std::vector<int> cost_;
  /// A vector that follows from sizes alone. Redoing it costs less than a step of its own.
  std::vector<bool> is_coordinate_;
  std::vector<Demand> demands_;
};

}  // namespace

bool is_anchor(const Node& node) {
  return node.is<op::Conv, op::ConvTranspose, op::MatMul, op::Pool, op::Attention>() ||
         is_routine(node);
}

std::vector<Region> find_regions(const Graph& graph, const Uses& uses, bool fusion) {
  return Partition(graph, uses, fusion).run();
}

std::vector<Declined> declined_fusions(const Graph& graph, const Uses& uses) {
  std::vector<Declined> declined;
  Partition(graph, uses, true, &declined).run();
  return declined;
}

}  // namespace tenon
