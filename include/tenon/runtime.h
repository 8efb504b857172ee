/* Tenon's C API for loading and running engines. It needs libtenon_runtime.so alone.
 *
 * A function that can fail gives a status, and `tenon_last_error` then says why. It leaves no
 * handle behind, and the handles that it was given stay usable. Handles may be destroyed in any
 * order, and destroying NULL does nothing. What is passed by pointer is copied during the call,
 * unless a function says otherwise. No callback may throw, or call the handle that is calling it.
 *
 * Functions are only ever added, and structs only grow at their end. The caller sets `struct_size`,
 * also of a struct that is to be filled in: `TenonPortInfo port = {sizeof port};`.
 */
#ifndef TENON_RUNTIME_H
#define TENON_RUNTIME_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever this header, builder.h, surgeon.h or verify.h gains something. */
#define TENON_API_VERSION 2
#define TENON_API __attribute__((visibility("default")))

/* The failures of TenonStatus. */
enum {
  TENON_BAD_INPUT = 2,      /* The model, the engine, the data or an option is at fault. */
  TENON_DEVICE_FAILURE = 3, /* The device or one of its libraries failed, or its memory is full. */
  TENON_INTERNAL_ERROR = 4, /* A bug in Tenon. */
  TENON_OUT_OF_MEMORY = 5,  /* Of the host's heap. */
  TENON_CANCELLED = 6,
  TENON_MISUSE = 7 /* A null pointer, an index out of range, a context in use. */
};

/* The message of this thread's last failure: its cause, and on further lines any remedy. It lasts
 * until the thread's next failure. */
TENON_API const char* tenon_last_error(void);
/* The release, such as "0.1.0", and the TENON_API_VERSION that the library was built with. */
TENON_API const char* tenon_version(void);
TENON_API uint32_t tenon_api_version(void);
/* The bytes that one element takes, or 0 for a number that names no type. */
TENON_API size_t tenon_type_size(TenonType type);

/* ---- Runtime: the device, the plugins and the callbacks with which engines are loaded and built.
 * Any number of threads may load and build with one runtime, while none changes it. */

typedef struct TenonRuntime TenonRuntime;
typedef struct TenonEngine TenonEngine;

TENON_API TenonStatus tenon_runtime_create(TenonRuntime** runtime);
TENON_API void tenon_runtime_destroy(TenonRuntime* runtime);

/* "auto", which is the default, "cpu", "cuda" or "cuda:N". One that is named is opened at once, and
 * never swapped for another. */
TENON_API TenonStatus tenon_runtime_set_device(TenonRuntime* runtime, const char* device);
/* For each run on the CPU. The default, 0, means all cores. */
TENON_API TenonStatus tenon_runtime_set_threads(TenonRuntime* runtime, int32_t threads);
/* If not 0, an engine that would have to be compiled again for this device is refused. */
TENON_API TenonStatus tenon_runtime_set_strict(TenonRuntime* runtime, int32_t strict);
/* If not 0, plugin libraries that an engine carries are loaded, which runs their code. */
TENON_API TenonStatus tenon_runtime_set_trust_embedded(TenonRuntime* runtime, int32_t trust);

typedef int32_t TenonLogLevel;
enum { TENON_LOG_WARNING = 1, TENON_LOG_NOTE = 2, TENON_LOG_DETAIL = 3 };

/* The calls that one load or build makes to these come one at a time, but from any thread. */
typedef void (*TenonLogCallback)(void* user_data, TenonLogLevel level, const char* message);
/* `total` is 0 for a stage that cannot be counted. */
typedef void (*TenonProgressCallback)(void* user_data, const char* stage, size_t done,
                                      size_t total);
/* Anything but 0 ends the work with TENON_CANCELLED. It is asked often, so it must be quick. */
typedef int32_t (*TenonCancelCallback)(void* user_data);

/* NULL removes a callback. Until the first of these is called, warnings go to standard error. */
TENON_API TenonStatus tenon_runtime_set_log_callback(TenonRuntime* runtime,
                                                     TenonLogCallback callback, void* user_data);
TENON_API TenonStatus tenon_runtime_set_progress_callback(TenonRuntime* runtime,
                                                          TenonProgressCallback callback,
                                                          void* user_data);
TENON_API TenonStatus tenon_runtime_set_cancel_callback(TenonRuntime* runtime,
                                                        TenonCancelCallback callback,
                                                        void* user_data);

/* Adds all operators of a plugin library, or none. */
TENON_API TenonStatus tenon_runtime_load_plugin(TenonRuntime* runtime, const char* path);
/* The same for operators in this program. `entry` adds them during this call, as `tenon_plugin`
 * would, and `label` stands for a path in messages. `release` may be NULL. It is called once, even
 * if this call fails, when no runtime, builder, engine or context can call the operators any more.
 */
TENON_API TenonStatus tenon_runtime_add_plugin(TenonRuntime* runtime, const char* label,
                                               void (*entry)(TenonHost* host, void* user_data),
                                               void (*release)(void* user_data), void* user_data);

TENON_API TenonStatus tenon_runtime_load_engine(const TenonRuntime* runtime, const char* path,
                                                TenonEngine** engine);
TENON_API TenonStatus tenon_runtime_load_engine_from_memory(const TenonRuntime* runtime,
                                                            const void* data, size_t bytes,
                                                            TenonEngine** engine);

/* ---- Engine: immutable, and shared by any number of threads. The strings and arrays that it gives
 * last as long as its handle. */

typedef struct TenonEngineInfo {
  size_t struct_size;
  TenonDevice device;
  /* Which GPU. It is -1 on the CPU, and for an engine that was built without its GPU. */
  int32_t device_ordinal;
  const char* device_description;
  /* As `tenon_builder_set_precision` takes it. */
  const char* precision;
  size_t input_count;
  size_t output_count;
  /* At least 1. An engine that was built with no profile has one that takes any size. */
  size_t profile_count;
  /* Memory on the engine's device is used without a copy if its address is a multiple of this. */
  size_t alignment;
} TenonEngineInfo;

typedef struct TenonPortInfo {
  size_t struct_size;
  const char* name;
  TenonType type;
  size_t rank;
  /* -1 for a size that varies. */
  const int64_t* shape;
  /* Per axis: "" for a size that the model fixes; else its name, or the expression that gives it.
   */
  const char* const* axis_names;
} TenonPortInfo;

/* The shapes that a profile allows one input. */
typedef struct TenonShapeRange {
  size_t struct_size;
  size_t rank;
  const int64_t* min;
  const int64_t* opt;
  const int64_t* max;
  /* If not 0, the input holds a shape, such as a Reshape takes, and they bound its `rank` elements.
   * Such an input is bound to host memory. */
  int32_t of_values;
} TenonShapeRange;

/* One kernel launch, library call or copy, as `tenon inspect` lists it. */
typedef struct TenonStepInfo {
  size_t struct_size;
  const char* kind;
  const char* tactic;
  const char* precision;
  TenonDevice device;
  /* The ONNX nodes whose work it does. */
  size_t node_count;
  const char* const* nodes;
} TenonStepInfo;

TENON_API void tenon_engine_destroy(TenonEngine* engine);

TENON_API TenonStatus tenon_engine_info(const TenonEngine* engine, TenonEngineInfo* info);
TENON_API TenonStatus tenon_engine_input(const TenonEngine* engine, size_t input,
                                         TenonPortInfo* info);
TENON_API TenonStatus tenon_engine_output(const TenonEngine* engine, size_t output,
                                          TenonPortInfo* info);
TENON_API TenonStatus tenon_engine_find_input(const TenonEngine* engine, const char* name,
                                              size_t* input);
TENON_API TenonStatus tenon_engine_find_output(const TenonEngine* engine, const char* name,
                                               size_t* output);
TENON_API TenonStatus tenon_engine_input_range(const TenonEngine* engine, size_t profile,
                                               size_t input, TenonShapeRange* range);
TENON_API TenonStatus tenon_engine_step_count(const TenonEngine* engine, size_t profile,
                                              size_t* count);
TENON_API TenonStatus tenon_engine_step(const TenonEngine* engine, size_t profile, size_t step,
                                        TenonStepInfo* info);

/* Flags for saving. Libraries that the engine carried when it was loaded are always kept. */
enum { TENON_EMBED_PLUGINS = 1 };

/* A failure leaves whatever was at `path` untouched. */
TENON_API TenonStatus tenon_engine_save(const TenonEngine* engine, const char* path,
                                        uint32_t flags);
/* Gives the bytes of the same file to `write`, in one piece or several. Any result but TENON_OK
 * cancels. */
typedef TenonStatus (*TenonWriteCallback)(void* user_data, const void* data, size_t bytes);
TENON_API TenonStatus tenon_engine_serialize(const TenonEngine* engine, uint32_t flags,
                                             TenonWriteCallback write, void* user_data);

/* ---- Context: the memory and the state of one line of runs, for one thread at a time. What is set
 * or bound stays so for any number of runs. On a GPU, its functions make that GPU the thread's
 * current one.
 *
 * Tensors are dense and row-major. For an engine on a GPU, an address may be that of host memory or
 * of any GPU's; on the CPU it must be the host's. Aligned memory of the engine's own device is read
 * and written where it lies. Any other is copied, in the run's stream, and so is an output that
 * overlaps an input. Bound memory must stay valid, and an input unchanged, until the run has
 * finished. */

typedef struct TenonContext TenonContext;

TENON_API TenonStatus tenon_context_create(const TenonEngine* engine, TenonContext** context);
/* Waits for its runs. */
TENON_API void tenon_context_destroy(TenonContext* context);

/* The default: each run takes the best profile that its shapes fit. */
#define TENON_BEST_PROFILE SIZE_MAX
TENON_API TenonStatus tenon_context_set_profile(TenonContext* context, size_t profile);
/* How many sets of shapes stay prepared: 64 by default. The one unused for longest makes room. */
TENON_API TenonStatus tenon_context_set_shape_capacity(TenonContext* context, size_t count);
/* Asked on the running thread before each stage and each turn of a loop, and on the CPU before each
 * step. Work that a GPU has been given is not stopped. */
TENON_API TenonStatus tenon_context_set_cancel_callback(TenonContext* context,
                                                        TenonCancelCallback callback,
                                                        void* user_data);

/* Needed only for an input whose shape varies. Shapes are checked together, by whichever function
 * first needs them. */
TENON_API TenonStatus tenon_context_set_input_shape(TenonContext* context, size_t input,
                                                    size_t rank, const int64_t* shape);
/* `type` must be the input's, and `bytes` at least what its shape takes. */
TENON_API TenonStatus tenon_context_bind_input(TenonContext* context, size_t input, TenonType type,
                                               const void* data, size_t bytes);

/* A run fails if the output needs more than `bytes`. With NULL, as at first, the output stays in
 * the context's own memory. */
TENON_API TenonStatus tenon_context_bind_output(TenonContext* context, size_t output,
                                                TenonType type, void* data, size_t bytes);
/* Gives memory for an output, or NULL to fail the run. For an empty output it may give NULL. */
typedef void* (*TenonAllocator)(void* user_data, size_t output, size_t rank, const int64_t* shape,
                                size_t bytes);
/* In place of bound memory. It is called once in each run, on the running thread, when the output's
 * shape is known. */
TENON_API TenonStatus tenon_context_set_output_allocator(TenonContext* context, size_t output,
                                                         TenonAllocator allocator, void* user_data);

/* Checks the shapes, and does ahead of a run what new ones need. `profile` may be NULL, and gets
 * the one that the run will take. */
TENON_API TenonStatus tenon_context_prepare(TenonContext* context, size_t* profile);
/* Writes one size per axis, for the input shapes that are set. A size that depends on data is -1,
 * until a run at those shapes has been started. */
TENON_API TenonStatus tenon_context_output_shape(TenonContext* context, size_t output, size_t rank,
                                                 int64_t* shape);

/* Runs once and waits. On a GPU it uses a stream of the context's own, which waits for no other:
 * the inputs must be complete. */
TENON_API TenonStatus tenon_context_run(TenonContext* context);
/* Puts one run on `stream`, a cudaStream_t, and returns. NULL is the legacy default stream. A
 * context's runs keep their order whichever streams they are on. On the CPU, `stream` must be NULL
 * and the run is complete on return. */
TENON_API TenonStatus tenon_context_enqueue(TenonContext* context, void* stream);
/* Waits for the context's runs. Only this tells whether the device found their data invalid, such
 * as an index out of range, so call it before trusting what `tenon_context_enqueue` gave. */
TENON_API TenonStatus tenon_context_finish(TenonContext* context);

/* Where the last run put an output: in the caller's memory, or in the context's own on the engine's
 * device. The latter lasts until the next run, of which it may be an input. */
TENON_API TenonStatus tenon_context_output_address(TenonContext* context, size_t output,
                                                   const void** data, size_t* bytes);
/* Waits for the last run, and copies an output to `data`, which has room for `bytes`. */
TENON_API TenonStatus tenon_context_read_output(TenonContext* context, size_t output,
                                                TenonType type, void* data, size_t bytes);

/* These run and wait, and give milliseconds by the device's clock. */
TENON_API TenonStatus tenon_context_time(TenonContext* context, double* milliseconds);
/* `count` is the number of steps of the profile that the run takes. A step in a loop has the sum
 * over its turns. */
TENON_API TenonStatus tenon_context_time_steps(TenonContext* context, size_t count,
                                               double* milliseconds);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
