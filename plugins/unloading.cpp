// For a plugin that is linked with -static-libstdc++. Its copy of that library sets 72 KiB aside
// for exceptions each time it is loaded, and frees them only when asked through this hook.

// NOLINTBEGIN(*-reserved-identifier, readability-identifier-naming): libstdc++'s names.
namespace __gnu_cxx {
void __freeres() noexcept;
}
// NOLINTEND(*-reserved-identifier, readability-identifier-naming)

namespace {

/// The lowest priority that is not reserved, so that it runs after the plugin's other destructors.
[[gnu::destructor(101)]] void free_emergency_pool() { __gnu_cxx::__freeres(); }

}  // namespace
