#include "command/common_options.h"

#include <filesystem>

namespace tenon::command {

void declare_subject(Grammar& grammar, Options& options, const char* type, const char* help) {
  grammar.positional(type, help, options.path);
  grammar.value("--device", "D", "auto (the default), cpu, cuda or cuda:N",
                [&](const std::string& name) { options.device = parse_device(name); });
  declare_allowed_folder(grammar, options);
}

void declare_allowed_folder(Grammar& grammar, Options& options) {
  grammar.word("--allow-external-data", "DIR", "Let models read weights under this folder too",
               options.allowed_folder);
}

Flag declare_json(Grammar& grammar, Options& options) {
  return grammar.flag("--json", "Print one JSON object", options.json);
}

void declare_import_options(Grammar& grammar, Options& options) {
  grammar
      .list("--plugin", "LIB", "A plugin library, or a file of ONNX functions; repeatable",
            options.plugins)
      .under(kBuildGroup);
  grammar.flag("--allow-override", "Let plugins replace built-in operators", options.allow_override)
      .under(kBuildGroup);
  grammar
      .list("--constant", "NAME=FILE", "Fix an input to this value; repeatable", options.constants)
      .under(kBuildGroup);
}

void declare_build_options(Grammar& grammar, Options& options) {
  declare_precision_options(grammar, options);
  declare_profile_options(grammar, options);
  declare_import_options(grammar, options);
  grammar
      .value("--opt-level", "N", "0 times no tactic, 1 a few for each step, 2 (the default) all",
             [&](const std::string& word) {
               options.tuning_level = parse_number(word, 0);
               if (options.tuning_level > kFullTuning) fail("the highest is {}", kFullTuning);
             })
      .under(kBuildGroup);
  grammar
      .word("--timing-cache", "FILE", "Reuse the tuning of earlier builds, and add to it",
            options.timing_cache)
      .under(kBuildGroup);
  grammar.flag("--no-fusion", "Run every operator on its own", [&] { options.fusion = false; })
      .under(kBuildGroup);
}

void declare_offline_options(Grammar& grammar, Options& options) {
  declare_shapes(grammar, "--shapes", "Build for exactly these input shapes", options.shapes)
      .under(kBuildGroup)
      .excludes("--min-shapes")
      .excludes("--opt-shapes")
      .excludes("--max-shapes")
      .excludes("--opt-values")
      .excludes("--max-values");
  grammar
      .value("--cuda-arch", "SM", "Build for this GPU architecture (80, 90) without needing a GPU",
             [&](std::string_view word) {
               if (word.starts_with("sm_")) word.remove_prefix(3);
               options.cuda_architecture = parse_number(word, 1);
             })
      .under(kBuildGroup);
}

void declare_runnable(Grammar& grammar, Options& options) {
  declare_subject(grammar, options, "ENGINE|MODEL",
                  "An engine, or an ONNX file to build in memory");
  grammar.list("--inputs", "SRC", "The inputs (default: random)", options.inputs);
  declare_shapes(grammar, "--shapes", "The shapes of random or raw inputs (default: opt)",
                 options.shapes);
  grammar.value("--seed", "N", "The seed of random inputs (default: 1)",
                [&](const std::string& word) {
                  options.seed = parse_number<uint64_t>(word, 0);
                  options.seed_was_given = true;
                });
  grammar.value("--threads", "N", "CPU threads (default: one per core)",
                [&](const std::string& word) {
                  constexpr int kMostThreads = 1024;
                  options.threads = parse_number(word, 1);
                  if (options.threads > kMostThreads) fail("the most is {}", kMostThreads);
                });
  grammar.flag("--trust-embedded", "Run the plugin libraries that the engine carries",
               options.trust_embedded);
  declare_loading_options(grammar, options);
  declare_build_options(grammar, options);
}

void refuse_overwriting(const Options& options, const std::string& file, std::string_view flag) {
  for (const std::string& source : {options.path, options.against, options.example_model}) {
    std::error_code unknown;
    if (!std::filesystem::equivalent(source, file, unknown)) continue;
    throw Error(text("{} would overwrite \"{}\"", flag, source), "give it a file of its own");
  }
}

}  // namespace tenon::command
