// HardSwish as a formula. It fuses like the built-in operator, and engines need no library.
#include <tenon/plugin.hpp>

TENON_FORMULA("custom.plugin", "HardSwishPlugin",
              [](tenon::Value x) { return x * clamp(x + 3, 0, 6) / 6; });
