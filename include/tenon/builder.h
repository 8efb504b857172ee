/* Tenon's C API for building engines. It needs libtenon_builder.so, and keeps the conventions of
 * runtime.h. */
#ifndef TENON_BUILDER_H
#define TENON_BUILDER_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Network: an ONNX model in memory, read or defined here. Tensors go by their names, and nodes
 * may be added in any order. The whole is checked when it is built. Any number of threads may build
 * one network, while none changes it. */

typedef struct TenonNetwork TenonNetwork;

/* An empty one, whose standard operators are those of ONNX's `opset`. */
TENON_API TenonStatus tenon_network_create(int64_t opset, TenonNetwork** network);
TENON_API TenonStatus tenon_network_read(const char* path, TenonNetwork** network);
/* From version 2: the model's external data may lie under `folder` as well as in its own. */
TENON_API TenonStatus tenon_network_read_allowing(const char* path, const char* folder,
                                                  TenonNetwork** network);
/* From the bytes of a ModelProto. Its external data, if it has any, lies in `folder`, which may
 * otherwise be NULL. */
TENON_API TenonStatus tenon_network_read_from_memory(const void* data, size_t bytes,
                                                     const char* folder, TenonNetwork** network);
TENON_API void tenon_network_destroy(TenonNetwork* network);

/* What the network declares. An output's type may be 0 and any rank TENON_ANY_COUNT, for unknown.
 * The strings and arrays last until the network changes. */
TENON_API TenonStatus tenon_network_port_counts(const TenonNetwork* network, size_t* inputs,
                                                size_t* outputs);
TENON_API TenonStatus tenon_network_input(const TenonNetwork* network, size_t input,
                                          TenonPortInfo* info);
TENON_API TenonStatus tenon_network_output(const TenonNetwork* network, size_t output,
                                           TenonPortInfo* info);

/* `axis_names` and its entries may be NULL. Axes of size -1 that have one name have one size. */
TENON_API TenonStatus tenon_network_add_input(TenonNetwork* network, const TenonPortInfo* input);
TENON_API TenonStatus tenon_network_add_constant(TenonNetwork* network, const char* name,
                                                 const TenonTensor* value);
TENON_API TenonStatus tenon_network_add_output(TenonNetwork* network, const char* name);
/* Makes an input a constant. */
TENON_API TenonStatus tenon_network_fix_input(TenonNetwork* network, const char* name,
                                              const TenonTensor* value);

/* A kind of attribute for If, Loop and Scan, whose `values` is a `const TenonNetwork*`. That
 * network is copied. It is read in the opsets of the one around it, whose tensors it may use. */
enum { TENON_ATTRIBUTE_GRAPH = 5 };

/* A node of a standard operator, or of a plugin's. */
typedef struct TenonNode {
  size_t struct_size;
  /* May be NULL, for one to be made up. */
  const char* name;
  /* NULL or "" for a standard operator. */
  const char* domain;
  const char* op;
  /* "" stands for an optional input or output that is left out. */
  size_t input_count;
  const char* const* inputs;
  size_t output_count;
  const char* const* outputs;
  size_t attribute_count;
  const TenonAttribute* const* attributes;
} TenonNode;

TENON_API TenonStatus tenon_network_add_node(TenonNetwork* network, const TenonNode* node);
/* Picks among the versions of a domain's operators. A domain that has none set counts as 1. */
TENON_API TenonStatus tenon_network_set_opset(TenonNetwork* network, const char* domain,
                                              int64_t version);

/* What read a removed input, or the outputs of a removed node, reads the tensors that are next
 * given those names. That is how to put nodes in front of a model, or in the place of its own. */
TENON_API TenonStatus tenon_network_remove_input(TenonNetwork* network, const char* name);
TENON_API TenonStatus tenon_network_remove_node(TenonNetwork* network, const char* name);
TENON_API TenonStatus tenon_network_remove_output(TenonNetwork* network, const char* name);

/* ---- Builder: the options of a build. The device, the plugins and the callbacks are those that
 * its runtime has when it builds. Any number of threads may build with one, while none changes it.
 */

typedef struct TenonEngineBuilder TenonEngineBuilder;

TENON_API TenonStatus tenon_builder_create(TenonRuntime* runtime, TenonEngineBuilder** builder);
TENON_API void tenon_builder_destroy(TenonEngineBuilder* builder);

/* As `tenon_runtime_load_plugin` on the builder's runtime, but it also takes a file of ONNX
 * functions. */
TENON_API TenonStatus tenon_builder_load_plugin(TenonEngineBuilder* builder, const char* path);
/* If not 0, a plugin may take the place of a built-in operator. */
TENON_API TenonStatus tenon_builder_set_allow_override(TenonEngineBuilder* builder, int32_t allow);

/* As the command's --precision: "fp32", which is the default, "fp16" and so on. */
TENON_API TenonStatus tenon_builder_set_precision(TenonEngineBuilder* builder,
                                                  const char* precision);
/* For the nodes whose name matches, `*` standing for any text, or whose operator is `pattern`.
 * Later calls prevail. */
TENON_API TenonStatus tenon_builder_set_layer_precision(TenonEngineBuilder* builder,
                                                        const char* pattern, const char* precision);
/* These are the command's --calibration-data, --calibration-cache, --calibration-method with
 * --percentile, and --max-error. `percentile` is read only for the method "percentile". Images are
 * prepared as ImageNet models expect. With data, a build logs its measured error as a note. */
TENON_API TenonStatus tenon_builder_add_calibration_data(TenonEngineBuilder* builder,
                                                         const char* path);
TENON_API TenonStatus tenon_builder_set_calibration_cache(TenonEngineBuilder* builder,
                                                          const char* path);
TENON_API TenonStatus tenon_builder_set_calibration_method(TenonEngineBuilder* builder,
                                                           const char* method, double percentile);
TENON_API TenonStatus tenon_builder_set_max_error(TenonEngineBuilder* builder, double error);

/* Both are on by default. Without tuning, heuristics pick the tactics. */
TENON_API TenonStatus tenon_builder_set_fusion(TenonEngineBuilder* builder, int32_t fusion);
TENON_API TenonStatus tenon_builder_set_tuning(TenonEngineBuilder* builder, int32_t tuning);
/* From version 2, as the command's --timing-cache: a file of tactic choices and kernels that builds
 * for a GPU share. It is made if it is not there. */
TENON_API TenonStatus tenon_builder_set_timing_cache(TenonEngineBuilder* builder, const char* path);
/* The most scratch memory that one step may use; SIZE_MAX, the default, for no limit. Tactics that
 * need more are passed over. Shapes at which a step has no such tactic are refused. */
TENON_API TenonStatus tenon_builder_set_workspace_limit(TenonEngineBuilder* builder, size_t bytes);
/* Builds for a GPU that need not be here, such as 90 for sm_90, in place of the runtime's device.
 * The engine can be saved, but not run. 0 undoes it. */
TENON_API TenonStatus tenon_builder_set_cuda_architecture(TenonEngineBuilder* builder,
                                                          int32_t architecture);

/* Profiles are numbered from 0, and the number after the last starts a new one. With no profile,
 * dynamic axes take any size. */
TENON_API TenonStatus tenon_builder_set_input_range(TenonEngineBuilder* builder, size_t profile,
                                                    const char* input,
                                                    const TenonShapeRange* range);

TENON_API TenonStatus tenon_builder_build(const TenonEngineBuilder* builder,
                                          const TenonNetwork* network, TenonEngine** engine);
/* From version 2. It takes all that is in the network, perhaps even if it fails, and frees each
 * weight that it has rewritten: the build then needs less memory, by up to the model's size. */
TENON_API TenonStatus tenon_builder_build_and_clear(const TenonEngineBuilder* builder,
                                                    TenonNetwork* network, TenonEngine** engine);

/* ---- From version 2: what a builder can find out without building. What a callback is given lasts
 * until it returns. */

/* All nodes of one operator that cannot be built for one reason. */
typedef struct TenonUnsupported {
  size_t struct_size;
  const char* op;
  const char* domain;
  size_t node_count;
  const char* const* nodes;
  const char* reason;
  const char* remedy;
  /* All of that as `tenon check` prints it. */
  const char* description;
} TenonUnsupported;

/* As `tenon check`, with the builder's plugins and profiles. A finding is no failure. */
TENON_API TenonStatus tenon_builder_check(
    const TenonEngineBuilder* builder, const TenonNetwork* network,
    void (*found)(void* user_data, const TenonUnsupported* finding), void* user_data);

/* Names the inputs that decide the graph's structure, as a reduction's axes do, and so need
 * `tenon_network_fix_input`. Fixing them may bring more to light. */
TENON_API TenonStatus tenon_builder_find_structural_inputs(
    const TenonEngineBuilder* builder, const TenonNetwork* network,
    void (*found)(void* user_data, const char* input), void* user_data);

/* As `tenon calibrate`: measures the builder's calibration data by its method, and writes a cache
 * to `path`, in place of any that is there. */
TENON_API TenonStatus tenon_builder_calibrate(const TenonEngineBuilder* builder,
                                              const TenonNetwork* network, const char* path);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
