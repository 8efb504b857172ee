// Stands for libnvinfer while a plugin is linked. It is never loaded.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void* getPluginRegistry() { return nullptr; }
