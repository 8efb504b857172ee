// The ENGINE or MODEL that a command is about, and the inputs that it is run on.
#pragma once

#include <optional>

#include "calibration/trial.h"
#include "command/console.h"
#include "command/options.h"
#include "engine/plugins.h"

namespace tenon::command {

/// An engine with inputs for it.
struct Job {
  std::shared_ptr<const Engine> engine;
  std::vector<NamedTensor> inputs;
  /// Those, and the ones that were made constants because they decide the graph's structure.
  std::vector<NamedTensor> given;
  /// The one that was named, or else that suits the inputs best.
  size_t profile = 0;
  bool has_random_inputs = false;
};

class Subject {
 public:
  /// Loads the plugins and reads the file. It opens no device yet.
  Subject(const Options& options, Console& console);

  /// Exactly one of these is not null.
  const OnnxModel* model() const { return model_ ? &*model_ : nullptr; }
  const EngineContents* stored() const { return stored_ ? &*stored_ : nullptr; }
  /// Throws for an engine, which `command` cannot take.
  const OnnxModel& require_model(std::string_view command) const;
  const PluginRegistry& plugins() const { return plugins_; }
  /// The libraries that the engine's file carries.
  const std::vector<EmbeddedLibrary>& embedded() const { return embedded_; }
  /// Writes `engine` to the output, with the libraries that were embedded or are to be.
  void save(const Engine& engine) const;

  /// Those of the shape ranges if there are any, else that of `--shapes`.
  std::vector<Profile> requested_profiles() const;
  PortableEngine portable() const;
  /// For work on sample data, on the device that is asked for if that is here, and else the CPU.
  Workbench workbench(std::vector<Profile> profiles) const;
  /// Of the engine that was last built, on the calibration data.
  SampleError measure_error(const std::shared_ptr<const Engine>& engine) const;
  /// Loads the engine or builds the model. A build that is run just once need not `tune`.
  std::shared_ptr<const Engine> engine(bool tune) const;
  /// Builds the model, or tunes the engine anew for the device that is asked for. To save memory,
  /// it lets go of the model as early as it can, unless there is sample data for `measure_error`.
  std::shared_ptr<const Engine> fresh_engine();
  /// Reads the inputs from `sources`; with none, they are random.
  std::vector<NamedTensor> inputs_for(const Engine& engine,
                                      const std::vector<std::string>& sources) const;
  /// Both of those. A model that was given no shape ranges is built for the inputs' exact shapes,
  /// and for the values of those that decide its structure.
  Job job(const std::vector<std::string>& sources, bool tune);
  /// For further inputs. It keeps the engine of `last`, unless that was built for other shapes.
  Job next_job(const Job& last, const std::vector<std::string>& sources, bool tune);

 private:
  void refuse_build_flags() const;
  void refuse_untrusted() const;
  void fix_constants();
  std::vector<PortInfo> model_ports() const;
  /// `release` is called once the model is no longer needed.
  PortableEngine portable(std::vector<Profile> profiles,
                          const std::function<void()>& release = {}) const;
  const Device& requested_device() const;
  Job with_profile(Job job) const;
  std::shared_ptr<const Engine> build(const std::function<PortableEngine()>& make, bool tune) const;

  const Options& options_;
  Console& console_;
  PluginRegistry plugins_;
  std::optional<OnnxModel> model_;
  std::optional<EngineContents> stored_;
  std::vector<EmbeddedLibrary> embedded_;
  /// Each is made when it is first needed.
  mutable std::optional<Device> device_;
  mutable std::optional<PrecisionPlan> plan_;
};

/// Such as " with profile 1". Empty for an engine that has no choice.
std::string describe_profile(const Job& job);

/// For a command to call once, if none of its inputs is random.
void warn_of_idle_seed(const Options& options, Console& console);

}  // namespace tenon::command
