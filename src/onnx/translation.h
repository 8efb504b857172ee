// A whole model as a Graph, or else all that keeps it from being one.
#pragma once

#include <set>

#include "onnx/model.h"

namespace tenon::importer {

struct Translation {
  /// Meaningless if there are findings.
  Imported imported;
  std::vector<Unsupported> findings;
  /// The inputs that some of the findings would go away with, were they constant.
  Names wanted_constant;
  /// By node.
  std::map<std::string, std::string> warnings;
  /// Warnings about plugins, which count even if there are findings: they may be the cause.
  std::set<std::string> notices;
  /// The If nodes of which one branch was built, where nothing said which.
  Names free_choices;
};

/// A node that fails becomes a finding, and the walk goes on. Throws for what is wrong with the
/// model as a whole, or with the profile.
Translation translate(const Model& model, const ImportOptions& options);

}  // namespace tenon::importer
