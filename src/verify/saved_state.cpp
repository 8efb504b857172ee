#include "verify/saved_state.h"

namespace tenon {

void check_saved_state(op::Custom node, const BoundKernels& form) {
  const auto mistake = [](const std::string& message) {
    return Mistake("serializer", message,
                   "write and read the same fields, with the same types and in the same order");
  };
  const auto save = [&](std::string_view step) {
    try {
      return KernelCall(node, form, {}).save({}, [](const std::string& /*warning*/) {});
    } catch (const Error& error) {
      throw mistake(text("{} fails: {}", step, error.what()));
    }
  };
  const Setting written = save("saving its state");
  node.settings.push_back(written);
  const Setting rewritten = save("reading its state back");
  const auto before = written.value.elements<char>();
  const auto after = rewritten.value.elements<char>();
  if (std::ranges::equal(before, after)) return;
  throw mistake(
      text("it does not read its state as it writes it: {} bytes are saved, and once read "
           "back they are {} that differ from byte {} on",
           before.size(), after.size(), std::ranges::mismatch(before, after).in1 - before.begin()));
}

}  // namespace tenon
