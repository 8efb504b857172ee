// The options that several subcommands share.
#pragma once

#include "command/grammar.h"
#include "command/options.h"

namespace tenon::command {

/// The heading of the options that an engine, being built already, refuses.
inline constexpr const char* kBuildGroup = "Build options (for a MODEL)";

/// The positional argument, and `--device`.
void declare_subject(Grammar& grammar, Options& options, const char* type, const char* help);
void declare_allowed_folder(Grammar& grammar, Options& options);
Flag declare_json(Grammar& grammar, Options& options);
void declare_import_options(Grammar& grammar, Options& options);
/// Those, the profile's and the precision's.
void declare_build_options(Grammar& grammar, Options& options);
/// For the commands that build without running.
void declare_offline_options(Grammar& grammar, Options& options);
/// ENGINE|MODEL, its inputs and its build options.
void declare_runnable(Grammar& grammar, Options& options);
/// Throws if `file`, which `flag` names, is the subject or a model that goes with it.
void refuse_overwriting(const Options& options, const std::string& file, std::string_view flag);

// profile_options.cpp
Flag declare_shapes(Grammar& grammar, const char* name, const char* help, NamedShapes& into);
void declare_profile_options(Grammar& grammar, Options& options);
/// `--use-profile` and `--strict`.
void declare_loading_options(Grammar& grammar, Options& options);

// precision_options.cpp
void declare_image_options(Grammar& grammar, Options& options);
/// The method, under `name`, and `--percentile`.
void declare_method_options(Grammar& grammar, Options& options, const char* name,
                            const char* heading);
/// Those, and all that choose precisions.
void declare_precision_options(Grammar& grammar, Options& options);
ByPattern<Precision> parse_layer_precisions(const Words& specs);

}  // namespace tenon::command
