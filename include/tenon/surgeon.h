/* Tenon's C API for editing ONNX files: what `tenon surgeon` does. It needs libtenon_builder.so,
 * and keeps the conventions of runtime.h. An edit is made whole, or fails and changes nothing.
 *
 * A list is an array of strings that ends in NULL; NULL itself is an empty one. Its entries are
 * spelled as on the command line: `x:float32[batch,3]`, `alpha=0.5`, `old=new`, `domain::Op`. */
#ifndef TENON_SURGEON_H
#define TENON_SURGEON_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TenonModel TenonModel;
typedef const char* const* TenonList;

TENON_API TenonStatus tenon_model_load(const char* path, TenonModel** model);
TENON_API void tenon_model_destroy(TenonModel* model);
/* `path` may be the model's own. A failure leaves whatever was there whole. */
TENON_API TenonStatus tenon_model_save(const TenonModel* model, const char* path);
/* From version 2, these two do the same with the bytes of a ModelProto. `path` may be NULL. It is
 * the file that the bytes stand for, beside which any external data lies and stays. */
TENON_API TenonStatus tenon_model_load_from_memory(const void* data, size_t bytes, const char* path,
                                                   TenonModel** model);
TENON_API TenonStatus tenon_model_serialize(const TenonModel* model, TenonWriteCallback write,
                                            void* user_data);
/* From version 2: has the edits use the plugins that `runtime` has now, in place of any others. */
TENON_API TenonStatus tenon_model_use_plugins(TenonModel* model, const TenonRuntime* runtime);
/* A library or a file of functions, for the edits that need plugins or the types they give. */
TENON_API TenonStatus tenon_model_load_plugin(TenonModel* model, const char* path);
/* What the last edit did, and its warnings, a line each. It lasts until the next edit. */
TENON_API TenonStatus tenon_model_changes(const TenonModel* model, const char** changes);

typedef struct TenonReplacement {
  size_t struct_size;
  const char* op;
  /* The version of its domain, or 0 to leave that alone. */
  int64_t opset;
  TenonList attributes;
  TenonList dropped_attributes;
} TenonReplacement;

TENON_API TenonStatus tenon_model_replace_nodes(TenonModel* model, TenonList operators,
                                                TenonList name_patterns,
                                                const TenonReplacement* replacement);
TENON_API TenonStatus tenon_model_replace_between(TenonModel* model, TenonList from, TenonList to,
                                                  const TenonReplacement* replacement);
/* With no `operators`, these two take all of the plugins'. */
TENON_API TenonStatus tenon_model_match(TenonModel* model, TenonList operators,
                                        TenonList attributes);
TENON_API TenonStatus tenon_model_inline(TenonModel* model, TenonList operators);
TENON_API TenonStatus tenon_model_extract(TenonModel* model, TenonList from, TenonList to);
TENON_API TenonStatus tenon_model_edit_inputs(TenonModel* model, TenonList added, TenonList removed,
                                              TenonList renamed);
TENON_API TenonStatus tenon_model_edit_outputs(TenonModel* model, TenonList added,
                                               TenonList removed, TenonList renamed);
TENON_API TenonStatus tenon_model_fix_input(TenonModel* model, const char* name,
                                            const TenonTensor* value);
TENON_API TenonStatus tenon_model_set_axes(TenonModel* model, TenonList shapes, TenonList axes);
TENON_API TenonStatus tenon_model_fold(TenonModel* model);
TENON_API TenonStatus tenon_model_clean(TenonModel* model, int32_t remove_unused_inputs);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
