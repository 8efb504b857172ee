#include "passes/wishes.h"

#include <algorithm>

#include "ir/view.h"
#include "passes/match.h"

namespace tenon::passes {
namespace {

/// Half of float16's range, since other data will go further than the samples did.
constexpr float kLargestSafePeak = 32752;

}  // namespace

Wishes::Wishes(Precision precision, const PrecisionPlan* plan, Reasons* reasons)
    : precision_(precision), plan_(plan), reasons_(reasons) {
  static const PrecisionPlan kNone;
  if (plan_ == nullptr) plan_ = &kNone;
}

bool Wishes::mentions(Precision precision) const {
  return precision == precision_ || std::ranges::any_of(plan_->pins, [&](const auto& pinned) {
           return pinned.second.precision == precision;
         });
}

const Pin* Wishes::pin_of(const Node& node) const {
  if (is_view(node) || node.inputs.empty()) return nullptr;
  const Pin* highest = nullptr;
  for (const std::string& origin : node.origins) {
    const auto found = plan_->pins.find(origin);
    if (found == plan_->pins.end()) continue;
    if (highest == nullptr || found->second.priority > highest->priority) highest = &found->second;
  }
  return highest;
}

Precision Wishes::precision_of(const Node& node) const {
  const Pin* pin = pin_of(node);
  return pin != nullptr ? pin->precision : precision_;
}

std::optional<float> Wishes::peak_beyond_half(const Node& node) const {
  const auto found = plan_->ranges.find(node.name);
  if (found == plan_->ranges.end()) return std::nullopt;
  const float peak = found->second.peak;
  const bool fits = peak == 0 || (peak >= kSmallestNormalHalf && peak <= kLargestSafePeak);
  return fits ? std::nullopt : std::optional(peak);
}

void Wishes::explain(const Node& node, std::string_view reason) const {
  if (reasons_ == nullptr) return;
  for (const std::string& origin : node.origins) {
    std::string& known = (*reasons_)[origin];
    if (known.find(reason) == std::string::npos)
      known.append(known.empty() ? "" : "; ").append(reason);
  }
}

}  // namespace tenon::passes
