#include "engine/throughput.h"

#include <chrono>
#include <deque>
#include <future>

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A context, and host memory for its outputs that lasts from run to run.
class Client {
 public:
  explicit Client(const Workload& workload)
      : inputs_(workload.inputs),
        context_(workload.engine, workload.profile),
        outputs_(workload.engine->graph().outputs().size()) {
    context_.set_inputs(inputs_);
  }

  void run(bool from_host) {
    if (from_host) context_.set_inputs(inputs_);
    context_.execute();
    for (size_t i = 0; from_host && i < outputs_.size(); ++i) {
      outputs_[i].resize(context_.output(i).bytes);
      context_.read_output(i, outputs_[i].data());
    }
  }

 private:
  const std::vector<NamedTensor>& inputs_;
  Context context_;
  std::vector<std::vector<std::byte>> outputs_;
};

}  // namespace

Timings time_from_host(const Workload& workload, const TimingOptions& options) {
  Client client(workload);
  warm_up(options, [&] { client.run(true); });
  std::vector<double> samples;
  repeat(options, [&] {
    const Clock::time_point start = Clock::now();
    client.run(true);
    samples.push_back(1000 * seconds_since(start));
  });
  return Timings(std::move(samples));
}

double measure_throughput(const Workload& workload, int streams, bool from_host,
                          const TimingOptions& options) {
  std::deque<Client> clients;
  while (std::ssize(clients) < streams) clients.emplace_back(workload);
  const auto runs_of_all = [&](decltype(repeat)* loop) {
    std::vector<std::future<int64_t>> counts;
    counts.reserve(clients.size());
    for (Client& client : clients) {
      counts.push_back(std::async(std::launch::async,
                                  [&] { return loop(options, [&] { client.run(from_host); }); }));
    }
    int64_t total = 0;
    for (std::future<int64_t>& count : counts) total += count.get();
    return static_cast<double>(total);
  };
  runs_of_all(warm_up);
  const Clock::time_point start = Clock::now();
  const double runs = runs_of_all(repeat);
  return runs / seconds_since(start);
}

}  // namespace tenon
