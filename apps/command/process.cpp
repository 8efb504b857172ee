#include "command/process.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "command/console.h"

namespace tenon::command {
namespace {

void exit_after_crash(int number) {
  const std::string_view message =
      number == SIGBUS
          ? "\nerror: a mapped file could not be read (SIGBUS)\n"
            "  do not change a model or engine in place while it is in use\n"
          : "\nerror: internal failure: the process crashed\n"
            "  this is a bug in Tenon or in a plugin; please report it with the model\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(static_cast<int>(Status::Failure));
}

void handle_signals() {
  // A closed pipe and a file size limit then show as failed writes.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  ::sigaltstack(&stack, nullptr);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL) continue;  // A sanitizer has more to say.
    action.sa_handler = exit_after_crash;
    action.sa_flags = SA_ONSTACK;
    ::sigaction(number, &action, nullptr);
  }
}

Status report(const Error& error) {
  print_error(error);
  return error.fault() == Fault::Input ? Status::BadInput : Status::Failure;
}

}  // namespace

std::string_view version() { return TENON_VERSION; }

Status run_guarded(const std::function<Status()>& body) {
  handle_signals();
  try {
    const Status status = body();
    flush_output();
    return status;
  } catch (const Error& error) {
    return report(error);
  } catch (const std::bad_alloc&) {
    return report(Error("out of memory", "use smaller shapes, or free some memory", Fault::Device));
  } catch (const std::exception& error) {
    return report(Error(text("internal failure: {}", error.what()),
                        "please report it with the model", Fault::Internal));
  }
}

}  // namespace tenon::command
