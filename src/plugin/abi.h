// Between the plugin ABI's structs and the host's values.
#pragma once

#include <list>

#include "ir/operators.h"
#include "plugin/boundary.h"
#include "tenon/plugin.h"

namespace tenon {

/// Throws for a number that names no type.
DType from_abi(TenonType type);
TenonType to_abi(DType type);

template <class T>
std::vector<T> copied(const void* values, size_t count) {
  if (values == nullptr && count != 0) fail("it passed a null pointer for {} values", count);
  return {static_cast<const T*>(values), static_cast<const T*>(values) + count};
}
std::string copied(const char* string);
Tensor copied(const TenonTensor* given);
Setting copied(const TenonAttribute* given);

/// Such as "a list of integers". Throws for an unknown kind.
std::string_view describe_kind(int64_t kind);
Setting setting_of(std::string name, int64_t kind, const std::vector<std::string>& strings);
std::vector<std::string> strings_of(const Setting& setting);

/// A Setting as a plugin sees it. It points into itself.
class AttributeView {
 public:
  /// Throws if the setting's value is not of its kind.
  explicit AttributeView(Setting setting);
  AttributeView(const AttributeView&) = delete;
  AttributeView& operator=(const AttributeView&) = delete;

  const TenonAttribute* get() const { return &view_; }
  const Setting& setting() const { return setting_; }

 private:
  Setting setting_;
  TenonAttribute view_{};
  std::vector<const char*> strings_;
  TenonTensor tensor_{};
};

/// A node's attributes, for a table's `attribute` function.
class AttributeViews {
 public:
  explicit AttributeViews(const std::vector<Setting>& settings)
      : views_(settings.begin(), settings.end()) {}
  const TenonAttribute* find(const char* name) const;
  const std::list<AttributeView>& all() const { return views_; }

 private:
  std::list<AttributeView> views_;
};

/// Fills in a table of the ABI's that `Host` derives from, with members of `Host`.
template <class Host, class Table>
struct Exposing {
 private:
  Exposing() = default;
  friend Host;

 public:
  /// The table's entry for `Member`, which gives `Failed` if that throws.
  template <auto Member, auto Failed, class Result, class... Arguments>
  static Result exposed(Table* table, Arguments... arguments) {
    auto& self = *static_cast<Host*>(table);
    return self.boundary.template guard<Result>(Failed,
                                                [&] { return (self.*Member)(arguments...); });
  }

  // NOLINTNEXTLINE(*-member-functions-to-static): the table is made of members.
  TenonStatus on_fail(const char* message) { throw Error(copied(message)); }

  /// Calls a function of the plugin's that gives a status.
  template <class Work>
  void call(Work work) {
    if (boundary.enter(work) != TENON_OK) throw Error("it failed, and did not say why");
  }

  Boundary boundary;
};

}  // namespace tenon
