// Swish, under a name that models written for TensorRT use in whichever domain they please.
#include <tenon/plugin.hpp>

TENON_FORMULA(tenon::kAnyDomain, "SwishPluginV3", [](tenon::Value x) { return x * sigmoid(x); });
