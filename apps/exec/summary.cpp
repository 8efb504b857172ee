#include "exec/summary.h"

#include <array>
#include <ctime>

#include "command/console.h"
#include "io/shape_spec.h"

namespace tenon::command {

std::vector<RunTimes> time_each_run(Context& context, const std::vector<NamedTensor>& inputs,
                                    const ExecOptions& options) {
  std::vector<RunTimes> runs;
  Stopwatch clock;
  warm_up(options.timing, [&] { context.time(); });
  repeat(options.timing, [&] {
    if (runs.empty()) clock = {};
    RunTimes run{1000 * clock.seconds()};
    const auto since_last = [&] { return 1000 * clock.seconds() - run.end(); };
    if (options.transfers) {
      context.set_inputs(inputs);
      run.upload = since_last();
    }
    run.compute = context.time();
    run.call = since_last();
    if (options.transfers) {
      context.outputs();
      run.download = since_last();
    }
    runs.push_back(run);
  });
  return runs;
}

void print_logged(const std::string& line) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", ::localtime_r(&now, &local));
  print_line("[{}] [I] {}", stamp.data(), line);
}

void print_summary(const std::vector<RunTimes>& runs, const std::vector<double>& percentiles,
                   std::optional<double> throughput) {
  const auto timings = [&](auto part) {
    std::vector<double> milliseconds;
    milliseconds.reserve(runs.size());
    for (const RunTimes& run : runs) milliseconds.push_back(std::invoke(part, run));
    return Timings(std::move(milliseconds));
  };
  const auto print = [&](const char* label, const Timings& times) {
    std::string line =
        text("{}: min = {:.6g} ms, max = {:.6g} ms, mean = {:.6g} ms, median = {:.6g} ms", label,
             times.min(), times.max(), times.mean(), times.median());
    for (const double percent : percentiles) {
      line += text(", percentile({:g}%) = {:.6g} ms", percent, times.percentile(percent));
    }
    print_logged(line);
  };
  const Timings latency = timings(&RunTimes::latency);
  const Timings compute = timings(&RunTimes::compute);
  print_logged("=== Performance summary ===");
  print_logged(text("Throughput: {:.6g} qps", throughput.value_or(1000 / latency.mean())));
  print("Latency", latency);
  print("H2D Latency", timings(&RunTimes::upload));
  print("GPU Compute Time", compute);
  print("D2H Latency", timings(&RunTimes::download));
  print_logged(text("Total Host Walltime: {:.6g} s", runs.back().end() / 1000));
  print_logged(text("Total GPU Compute Time: {:.6g} s",
                    compute.mean() * static_cast<double>(runs.size()) / 1000));
}

void print_outputs(const std::vector<NamedTensor>& outputs) {
  print_logged("Output Tensors:");
  for (const auto& [name, tensor] : outputs) {
    print_logged(text("{}: ({})", name, shape_spec(tensor.shape())));
    Words values;
    if (is_float(tensor.dtype())) {
      for (const double value : tensor.to_doubles()) values.push_back(text("{:.9g}", value));
    } else {
      for (const int64_t value : tensor.to_integers()) values.push_back(std::to_string(value));
    }
    print_logged(join(values, " "));
  }
}

}  // namespace tenon::command
