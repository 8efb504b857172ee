// Whether an edit to a model changed what it computes.
#pragma once

#include "surgeon/model.h"
#include "verify/baseline.h"

namespace tenon {

struct EditCheck {
  /// Why the two were not compared, if they were not.
  std::string obstacle;
  Verdict verdict;
  /// What keeps an axis that was made dynamic from taking other sizes.
  std::string rigidity;
};

/// Runs both on the CPU, on random inputs if none are `given`. An output that is new is compared
/// with the original's tensor of that name, so the caller renames in both what it renames.
EditCheck check_edit(surgeon::Model original, const surgeon::Model& edited,
                     const PluginRegistry& plugins, const std::vector<NamedTensor>* given,
                     Reporter& reporter);

}  // namespace tenon
