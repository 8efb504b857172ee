#include "backends/cuda/forks.h"

#include <map>

namespace tenon::cuda {

void Forks::run(const std::vector<Placement>& placements, cudaStream_t trunk,
                const std::function<void(size_t step, cudaStream_t stream)>& launch) {
  const auto mark = [](cudaStream_t stream) {
    Event event = make_event(cudaEventDisableTiming);
    check(cudaEventRecord(event.get(), stream), "ordering branches");
    return event;
  };
  const auto await = [](cudaStream_t stream, const Event& event) {
    check(cudaStreamWaitEvent(stream, event.get(), 0), "ordering branches");
  };
  std::vector<cudaStream_t> lanes{trunk};
  std::map<size_t, Event> ends;
  for (const auto& [lane, after] : placements) {
    for (const size_t step : after) ends[step];
    while (lanes.size() <= lane) {
      if (streams_.size() < lanes.size()) streams_.push_back(make_stream());
      await(lanes.emplace_back(streams_[lanes.size() - 1].get()), mark(trunk));
    }
  }
  for (size_t step = 0; step < placements.size(); ++step) {
    const auto& [lane, after] = placements[step];
    for (const size_t earlier : after) await(lanes[lane], ends[earlier]);
    launch(step, lanes[lane]);
    if (ends.contains(step)) ends[step] = mark(lanes[lane]);
  }
  for (size_t lane = 1; lane < lanes.size(); ++lane) await(trunk, mark(lanes[lane]));
}

}  // namespace tenon::cuda
