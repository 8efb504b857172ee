#include "backends/cuda/selection.h"

#include <algorithm>
#include <array>
#include <deque>

#include "backends/cuda/problems.h"
#include "backends/cuda/tactics/cublas.h"
#include "backends/cuda/tactics/cudnn.h"
#include "backends/cuda/tactics/in_turn.h"
#include "backends/cuda/tuner.h"
#include "base/parallel.h"

namespace tenon::cuda {
namespace {

/// The choice of running a prologue as a step of its own.
constexpr std::string_view kApart = "apart";

/// One distinct Problem, and the candidates that are still in the running for it.
struct Contest {
  Problem problem;
  /// The first task that poses it.
  const Task* task = nullptr;
  /// Where the choice is stored; empty for a problem with symbols, which is never timed.
  std::string key;
  /// With a prologue: its task, and the contests of the two on their own, which come earlier.
  const Task* prologue = nullptr;
  std::array<const Contest*, 2> parts{};
  Candidates candidates;
  std::vector<std::optional<Tactic>> built;
  Contender winner;
};

/// The contests of one task.
struct Entry {
  const Contest* general = nullptr;
  const Contest* typical = nullptr;
  /// With its prologue, at the typical sizes.
  const Contest* joined = nullptr;
};

Tactic parts_in_turn(const Contest& contest) {
  const std::vector<BufferId> all = buffers_of(*contest.task, contest.prologue);
  std::vector<Part> parts;
  for (const Task* task : {contest.prologue, contest.task}) {
    Part part{contest.parts[parts.size()]->winner.tactic};
    for (const BufferId id : buffers_of(*task)) {
      part.buffers.push_back(static_cast<BufferId>(std::ranges::find(all, id) - all.begin()));
    }
    parts.push_back(std::move(part));
  }
  return in_turn(parts);
}

class Selection {
 public:
  Selection(const Weights& weights, const Gpu& gpu, const CompileOptions& options,
            Artifacts& artifacts, Reporter& reporter)
      : weights_(weights),
        options_(options),
        artifacts_(artifacts),
        reporter_(reporter),
        toolkit_(gpu, artifacts, options.workspace_limit, options.shared),
        tunes_(options.tune && gpu.is_present() && !options.forced_tactic),
        setting_(text("{}/cudnn {}/cublaslt {}", gpu.name, cudnn_version(), cublas_version())) {
    if (options.workspace_limit != SIZE_MAX)
      setting_ += text("/within {}", options.workspace_limit);
  }

  Steps run() {
    const std::vector<Task>& tasks = weights_.tasks();
    std::vector<Entry> entries;
    for (size_t i = 0; i < tasks.size(); ++i) {
      entries.push_back(enter_task(tasks[i]));
      if (i == 0 || !tasks[i - 1].is_prologue) continue;
      entries[i].joined =
          enter_joined(tasks[i], tasks[i - 1], {entries[i - 1].typical, entries[i].typical});
    }
    build_candidates();
    decide();

    Steps steps;
    for (size_t i = 0; i < tasks.size(); ++i) {
      const auto [general, typical, joined] = entries[i];
      Step step{buffers_of(tasks[i]), general->winner.tactic, tasks[i].origins,
                general->problem.task.precision};
      steps.general.push_back(step);
      step.tactic = typical->winner.tactic;
      if (joined != nullptr && joined->winner.name != kApart) {
        steps.typical.back() = {};
        step.buffers = buffers_of(tasks[i], &tasks[i - 1]);
        step.tactic = joined->winner.tactic;
        step.origins = tasks[i - 1].origins;
        merge_origins(step.origins, tasks[i].origins);
      }
      steps.typical.push_back(std::move(step));
    }
    return steps;
  }

 private:
  std::string key_of(const Problem& problem) const {
    return text("tactic/{}/{}", setting_, digest(identity_of(problem)));
  }

  /// Heuristics gain little from knowing the sizes, so only these get contests of their own.
  bool is_chosen_for(const std::string& key) const {
    return tunes_ || options_.forced_tactic || toolkit_.find(key) != nullptr;
  }

  Entry enter_task(const Task& task) {
    Problem problem = isolate(task, weights_.buffers());
    if (options_.tf32 && suits_tf32(task)) problem.task.precision = Precision::Tf32;
    const bool is_static =
        std::ranges::all_of(problem.buffers,
                            [](const Buffer& buffer) { return buffer.elements.is_constant(); }) &&
        identity_of(at_sizes(problem, options_.typical)) == identity_of(problem);
    const Contest* general = enter({problem, &task, is_static ? key_of(problem) : ""});
    const auto is_empty = [&](const Buffer& buffer) {
      return options_.typical.evaluate(buffer.elements) == 0;
    };
    if (is_static || std::ranges::any_of(problem.buffers, is_empty)) return {general, general};
    const Problem fixed = at_sizes(problem, options_.typical);
    const std::string key = key_of(fixed);
    return {general, is_chosen_for(key) ? enter({fixed, &task, key}) : general};
  }

  const Contest* enter_joined(const Task& task, const Task& prologue,
                              std::array<const Contest*, 2> parts) {
    if (parts[0]->key.empty() || parts[1]->key.empty()) return nullptr;
    const Problem fixed = at_sizes(isolate(task, weights_.buffers(), &prologue), options_.typical);
    const std::string key = key_of(fixed);
    return is_chosen_for(key) ? enter({fixed, &task, key, &prologue, parts}) : nullptr;
  }

  /// Gives the earlier contest, if there is one for the same problem.
  const Contest* enter(Contest given) {
    const auto [entry, is_new] = by_identity_.emplace(identity_of(given.problem), nullptr);
    if (!is_new) return entry->second;
    Contest& contest = contests_.emplace_back(std::move(given));
    Candidates& candidates = contest.candidates;
    candidates = candidates_for(contest.problem, toolkit_.gpu(), options_.typical);
    if (contest.prologue != nullptr) {
      // Its calls are known once the parts have been decided.
      candidates.insert(candidates.begin(),
                        {std::string(kApart), [](Toolkit&) { return Tactic{}; }});
    }
    const std::string* chosen = toolkit_.find(contest.key);
    const auto found = chosen == nullptr ? candidates.end()
                                         : std::ranges::find(candidates, *chosen, &Candidate::name);
    if (options_.forced_tactic) {
      candidates = {Candidate(candidates[*options_.forced_tactic % candidates.size()])};
    } else if (found != candidates.end()) {
      candidates = {Candidate(*found)};
    } else {
      std::erase_if(candidates, [](const Candidate& it) { return it.is_last_resort; });
      const bool is_timed = tunes_ && !contest.key.empty();
      candidates.resize(std::min(candidates.size(), is_timed ? options_.most_tactics : 1));
    }
    contest.built.resize(candidates.size());
    return entry->second = &contest;
  }

  void build_candidates() {
    std::vector<std::pair<Contest*, size_t>> jobs;
    for (Contest& contest : contests_) {
      for (size_t i = 0; i < contest.candidates.size(); ++i) jobs.emplace_back(&contest, i);
    }
    std::mutex reporting;
    size_t done = 0;
    run_jobs(jobs.size(), [&](size_t job) {
      const auto [contest, i] = jobs[job];
      try {
        contest->built[i] = contest->candidates[i].build(toolkit_);
      } catch (const Error& error) {
        throw error.within(describe(contest->task->origins));
      }
      const std::scoped_lock lock(reporting);
      reporter_.progress("compiling kernels", ++done, jobs.size());
    });
  }

  /// Whether it keeps to the workspace limit at any sizes.
  bool fits(const std::optional<Tactic>& tactic) const {
    return tactic &&
           static_cast<size_t>(tactic->scratch_bytes.range().max) + tactic->workspace_bytes <=
               options_.workspace_limit;
  }

  std::vector<Contender> contenders_of(Contest& contest) {
    std::vector<Contender> contenders;
    for (size_t i = 0; i < contest.built.size(); ++i) {
      if (contest.candidates[i].name == kApart) {
        contenders.push_back({contest.candidates[i].name, parts_in_turn(contest)});
      } else if (auto& built = contest.built[i]; fits(built)) {
        contenders.push_back({contest.candidates[i].name, std::move(*built)});
      }
    }
    if (contenders.empty()) contenders.push_back(stand_in(contest));
    return contenders;
  }

  /// For when a library no longer offers what was stored, or the choice needs too much memory. If
  /// none fits at all sizes, the first is taken, and is refused at those where it does not.
  Contender stand_in(const Contest& contest) {
    std::optional<Contender> first;
    for (const Candidate& candidate :
         candidates_for(contest.problem, toolkit_.gpu(), options_.typical)) {
      std::optional<Tactic> built = candidate.build(toolkit_);
      if (fits(built)) return {candidate.name, std::move(*built)};
      if (built && !first) first = Contender{candidate.name, std::move(*built)};
    }
    TENON_ASSERT(first.has_value());
    return *first;
  }

  Tuner& tuner() { return tuner_ ? *tuner_ : tuner_.emplace(toolkit_, reporter_); }

  std::vector<void*> constants_of(const Contest& contest) const {
    std::vector<void*> constants;
    for (const BufferId id : buffers_of(*contest.task, contest.prologue)) {
      constants.push_back(weights_.address(id));
    }
    return constants;
  }

  void decide() {
    Artifacts choices;
    size_t done = 0;
    for (Contest& contest : contests_) {
      const std::vector<Contender> contenders = contenders_of(contest);
      size_t best = 0;
      if (contenders.size() > 1) {
        const Origins& origins = contest.task->origins;
        best = tuner().fastest(
            contest.problem, constants_of(contest), contenders,
            describe({origins.begin(), origins.begin() + (origins.empty() ? 0 : 1)}));
      } else if (contenders[0].tactic.loads_lazily && !contest.key.empty() &&
                 toolkit_.gpu().is_present()) {
        // Otherwise the first run at these sizes would wait for the library to start.
        tuner().rehearse(contest.problem, constants_of(contest), contenders[0].tactic);
      }
      contest.winner = contenders[best];
      if (!tunes_) continue;
      if (!contest.key.empty()) choices[contest.key] = contenders[best].name;
      reporter_.progress("timing tactics", ++done, contests_.size());
    }
    for (auto& [key, name] : choices) artifacts_[key] = std::move(name);
    for (const Contest& contest : contests_) {
      for (const auto& call : contest.winner.tactic.calls) call->save(artifacts_);
    }
  }

  const Weights& weights_;
  const CompileOptions& options_;
  Artifacts& artifacts_;
  Reporter& reporter_;
  Toolkit toolkit_;
  std::optional<Tuner> tuner_;
  bool tunes_;
  /// All that a timing depends on besides the problem.
  std::string setting_;
  /// A deque, since candidates refer to their problems.
  std::deque<Contest> contests_;
  std::map<std::string, const Contest*> by_identity_;
};

}  // namespace

Steps select_tactics(const Weights& weights, const Gpu& gpu, const CompileOptions& options,
                     Artifacts& artifacts, Reporter& reporter) {
  return Selection(weights, gpu, options, artifacts, reporter).run();
}

}  // namespace tenon::cuda
