// The terminal: results on standard output; messages and progress on standard error.
#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/reporter.h"

namespace tenon::command {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// On a terminal, progress is one line that is redrawn. Elsewhere it is a plain line per stage,
/// and another now and then while a stage lasts.
class Console final : public Reporter {
 public:
  explicit Console(bool verbose);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { end_progress(); }

  void warning(std::string_view message) override { say("warning", message); }
  void note(std::string_view message) override { say("note", message); }
  void detail(std::string_view message) override;
  void progress(std::string_view stage, size_t done, size_t total) override;

  /// Plain progress otherwise starts only once a command has proved slow.
  void show_every_stage() { quiet_seconds_ = 0; }
  /// Erases the progress line, so that results can be printed.
  void end_progress();

 private:
  void say(std::string_view label, std::string_view message);

  bool verbose_;
  bool is_terminal_;
  bool line_is_open_ = false;
  double quiet_seconds_ = 3;
  double last_shown_ = 0;
  std::set<std::string, std::less<>> stages_;
  Stopwatch clock_;
};

void write_output(std::string_view characters);
/// Throws if results were lost, unless the reader has simply gone away, as `head` does.
void flush_output();
void print_error(const Error& error);

template <class... Args>
void print_line(std::string_view pattern, const Args&... arguments) {
  write_output(text(pattern, arguments...) + '\n');
}

using Table = std::vector<std::vector<std::string>>;
/// Indented, with its columns aligned.
void print_table(const Table& rows);

/// Such as "1 step" or "12 steps".
std::string counted(size_t count, std::string_view noun);
/// Such as "97.5 MiB".
std::string describe_bytes(size_t bytes);
/// The names, or the first few and how many more there are.
std::string abridged(const std::vector<std::string>& names, bool in_full);

}  // namespace tenon::command
