// The plugin operators that one builder or runtime knows. There is no registry of the process.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct TenonFormula;

namespace tenon {

struct PluginOperator {
  /// `kAnyDomain` matches a node of any domain.
  std::string domain;
  std::string name;
  int version = 1;
  /// The path of the library that defines it.
  std::string library;
  /// Keeps the library loaded.
  std::shared_ptr<const TenonFormula> formula;

  static constexpr std::string_view kAnyDomain = "*";
};

class PluginRegistry {
 public:
  /// Adds all of a library's operators, or throws and adds none. A second load of one library
  /// changes nothing.
  void load(const std::string& path);

  const std::vector<PluginOperator>& operators() const { return operators_; }
  /// Every version that serves `domain::name`, oldest first. Operators of that very domain hide
  /// those of any domain.
  std::vector<const PluginOperator*> versions(std::string_view domain, std::string_view name) const;

 private:
  std::vector<PluginOperator> operators_;
  std::vector<std::shared_ptr<void>> libraries_;
};

}  // namespace tenon
