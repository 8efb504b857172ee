// What the fuzzers try: each parser, and the importer.
#pragma once

#include <string_view>

namespace tenon::test {

/// Gives `bytes` to the target of that name. Returns if it takes them, or refuses them as bad
/// input. Anything that this throws is a finding.
void try_input(std::string_view target, std::string_view bytes);

}  // namespace tenon::test
