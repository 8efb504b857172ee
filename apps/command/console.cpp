#include "command/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <span>
#include <system_error>

#include "command/wording.h"

namespace tenon::command {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr double kRedrawSeconds = 0.05;
constexpr double kReminderSeconds = 10;
constexpr size_t kBarWidth = 20;

/// The errno of the first write to standard output that failed.
int output_error = 0;

void write_message(std::string_view characters) {
  std::fwrite(characters.data(), 1, characters.size(), stderr);
}

std::string worded(std::string_view message) {
  return reword != nullptr ? reword(message) : std::string(message);
}

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Console::Console(bool verbose) : verbose_(verbose), is_terminal_(::isatty(STDERR_FILENO) == 1) {}

void Console::detail(std::string_view message) {
  if (verbose_) say("detail", message);
}

void Console::progress(std::string_view stage, size_t done, size_t total) {
  const double now = clock_.seconds();
  if (!is_terminal_ && !verbose_ && now < quiet_seconds_) return;
  const bool is_new = stages_.emplace(stage).second;
  if (!is_new && now - last_shown_ < (is_terminal_ ? kRedrawSeconds : kReminderSeconds)) return;
  last_shown_ = now;

  std::string line = text("[{:5.1f} s] {}", now, stage);
  if (is_terminal_ && total != 0) {
    const size_t filled = std::min(done, total) * kBarWidth / total;
    line += text(" [{}{}]", std::string(filled, '#'), std::string(kBarWidth - filled, '.'));
  }
  if (total != 0) line += text(" {}/{}", done, total);
  line_is_open_ = is_terminal_;
  write_message(is_terminal_ ? text("{}{}", kEraseLine, line.substr(0, terminal_width() - 1))
                             : line + '\n');
}

void Console::end_progress() {
  if (line_is_open_) write_message(kEraseLine);
  line_is_open_ = false;
}

void Console::say(std::string_view label, std::string_view message) {
  end_progress();
  write_message(text("{}: {}\n", label, worded(message)));
}

void write_output(std::string_view characters) {
  const size_t written = std::fwrite(characters.data(), 1, characters.size(), stdout);
  if (written != characters.size() && output_error == 0) output_error = errno;
}

void flush_output() {
  if (std::fflush(stdout) != 0 && output_error == 0) output_error = errno;
  if (output_error == 0 || output_error == EPIPE) return;
  throw Error(text("cannot write the results: {}", std::generic_category().message(output_error)),
              "check where standard output goes", Fault::Device);
}

void print_error(const Error& error) {
  std::string_view message = error.what();
  while (message.ends_with('\n')) message.remove_suffix(1);
  write_message(text("error: {}\n", worded(message)));
  if (!error.remedy().empty()) write_message(text("  {}\n", worded(error.remedy())));
}

void print_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += "  " + row[column] + std::string(widths[column] - row[column].size(), ' ');
    }
    print_line("{}", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string counted(size_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_bytes(size_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return counted(bytes, "byte");
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return text("{:.1f} {}", amount, kUnits[unit]);
}

std::string abridged(const std::vector<std::string>& names, bool in_full) {
  constexpr size_t kShown = 4;
  if (in_full || names.size() <= kShown + 1) return join(names);
  return text("{} and {} more", join(std::span(names).first(kShown)), names.size() - kShown);
}

}  // namespace tenon::command
