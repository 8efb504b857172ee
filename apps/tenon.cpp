// The `tenon` command.

#include "command/commands.h"

int main(int count, char** words) {
  using namespace tenon::command;  // NOLINT(google-build-using-namespace)
  return static_cast<int>(run_guarded([&] {
    const std::optional<Invocation> invocation = parse_command_line(count, words);
    if (!invocation) return Status::Success;
    Console console(invocation->options.verbose);
    return invocation->command(invocation->options, console);
  }));
}
