/* Tenon's plugin ABI. A plugin is a shared library that exports `tenon_plugin` and links against
 * nothing of Tenon's: all that it needs arrives in tables of functions.
 *
 * Every struct starts with its size and only ever grows at its end. Whoever fills one in sets
 * `struct_size`; whoever reads one takes the fields beyond that size as zero. No exception may
 * leave a function of the plugin's, and none leaves a function of the host's. The host copies what
 * it is given, so a pointer need only be valid during the call that passes it.
 */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever a table gains a function. A host loads plugins of its own and earlier versions. */
#define TENON_PLUGIN_ABI_VERSION 3
#define TENON_PLUGIN_EXPORT __attribute__((visibility("default")))

/* As a domain: the operator serves nodes of its name in every domain. */
#define TENON_ANY_DOMAIN "*"
/* As `max_inputs`: no limit. */
#define TENON_ANY_COUNT SIZE_MAX

typedef int32_t TenonStatus;
enum { TENON_OK = 0, TENON_FAILED = 1 };

/* The numbers are those of ONNX's TensorProto.DataType. */
typedef int32_t TenonType;
enum {
  TENON_FLOAT32 = 1,
  TENON_UINT8 = 2,
  TENON_INT8 = 3,
  TENON_UINT16 = 4,
  TENON_INT16 = 5,
  TENON_INT32 = 6,
  TENON_INT64 = 7,
  TENON_BOOL = 9,
  TENON_FLOAT16 = 10,
  TENON_FLOAT64 = 11,
  TENON_UINT32 = 12,
  TENON_UINT64 = 13,
  TENON_BFLOAT16 = 16
};

/* Dense and row-major, in host memory. */
typedef struct TenonTensor {
  size_t struct_size;
  TenonType type;
  size_t rank;
  const int64_t* shape;
  const void* data;
} TenonTensor;

/* The numbers are those of ONNX's AttributeProto.AttributeType. */
enum {
  TENON_ATTRIBUTE_FLOAT = 1,
  TENON_ATTRIBUTE_INT = 2,
  TENON_ATTRIBUTE_STRING = 3,
  TENON_ATTRIBUTE_TENSOR = 4,
  TENON_ATTRIBUTE_FLOATS = 6,
  TENON_ATTRIBUTE_INTS = 7,
  TENON_ATTRIBUTE_STRINGS = 8
};

typedef struct TenonAttribute {
  size_t struct_size;
  const char* name;
  int32_t kind;
  /* 1, but for the kinds that are lists. */
  size_t count;
  /* `count` values: double, int64_t, const char*, or one TenonTensor. */
  const void* values;
} TenonAttribute;

/* A tensor of the graph being built. It has a meaning only within one call of `expand`. */
typedef uint32_t TenonValue;
/* An optional input that is left out, or the result of a call that failed. */
#define TENON_NO_VALUE 0u

/* One operator, applied: a standard one, or that of a plugin, named as in "domain::Name". */
typedef struct TenonOperation {
  size_t struct_size;
  const char* op;
  size_t input_count;
  const TenonValue* inputs;
  size_t attribute_count;
  const TenonAttribute* const* attributes;
  size_t output_count;
} TenonOperation;

/* One node of a model, and the means to say what it computes. The host remembers the first call
 * that fails and reports it with the node's name, whatever `expand` goes on to do. */
typedef struct TenonBuilder TenonBuilder;
struct TenonBuilder {
  size_t struct_size;
  size_t input_count;
  const TenonValue* inputs;
  size_t output_count;

  /* The node's attribute, valid until `expand` returns, or NULL. A node that has an attribute for
   * which its formula never asks is refused. */
  const TenonAttribute* (*attribute)(TenonBuilder* self, const char* name);

  TenonType (*type)(TenonBuilder* self, TenonValue value);
  size_t (*rank)(TenonBuilder* self, TenonValue value);
  /* -1 for a size that is known only at run time: the Shape operator gives those. */
  int64_t (*size)(TenonBuilder* self, TenonValue value, int64_t axis);

  /* `tensor`, converted to `type`. Fails if that is an integer type that cannot hold it. */
  TenonValue (*constant)(TenonBuilder* self, const TenonTensor* tensor, TenonType type);
  /* Writes `operation->output_count` values to `outputs`. */
  TenonStatus (*emit)(TenonBuilder* self, const TenonOperation* operation, TenonValue* outputs);
  /* Gives the node's outputs, of which the node may use only the first few. */
  TenonStatus (*finish)(TenonBuilder* self, const TenonValue* outputs, size_t count);
  /* Refuses the node, and says why. Returns TENON_FAILED. */
  TenonStatus (*fail)(TenonBuilder* self, const char* message);

  /* From version 2. Has the host check that no element of `condition`, which has a static shape,
   * is 0: now if it can, else in each run. One that depends on more than sizes makes the host wait
   * for the device. */
  TenonStatus (*require)(TenonBuilder* self, TenonValue condition, const char* message);
};

/* A node that an operator takes, for `tenon plugin check`, which also tries it in other types. */
typedef struct TenonExample {
  size_t struct_size;
  size_t input_count;
  /* NULL for an input that is left out. One whose `data` is NULL gets random data. */
  const TenonTensor* const* inputs;
  size_t attribute_count;
  const TenonAttribute* const* attributes;
} TenonExample;

/* An operator defined in terms of standard ones. It is expanded while an engine is built, so it
 * fuses on every device, and the engine runs without the library. */
typedef struct TenonFormula {
  size_t struct_size;
  const char* domain;
  const char* name;
  /* From 1. */
  int32_t version;
  /* The ONNX opset in which the operators that it emits are to be read. */
  int32_t opset;
  size_t min_inputs;
  size_t max_inputs;
  /* May be called from several threads at once, and more than once for a node. */
  TenonStatus (*expand)(TenonBuilder* builder, void* user_data);
  void* user_data;
  /* May be NULL, and the checker then guesses. Otherwise the list ends with NULL. */
  const TenonExample* const* examples;
} TenonFormula;

/* A size as an expression in the inputs' sizes. It has a meaning only within one call of `infer`.
 */
typedef uint32_t TenonSize;
/* The result of a call that failed. */
#define TENON_NO_SIZE 0u

/* Divisions round as they say, and comparisons give 0 or 1. */
enum {
  TENON_ADD = 1,
  TENON_SUBTRACT = 2,
  TENON_MULTIPLY = 3,
  TENON_FLOOR_DIVIDE = 4,
  TENON_CEIL_DIVIDE = 5,
  TENON_MINIMUM = 6,
  TENON_MAXIMUM = 7,
  TENON_EQUAL = 8,
  TENON_LESS = 9
};

/* One node, and the means to say which outputs it has. Shapes are in ONNX's order of axes. As with
 * TenonBuilder, the host remembers the first call that fails. */
typedef struct TenonShapes TenonShapes;
struct TenonShapes {
  size_t struct_size;
  size_t input_count;

  /* The node's attribute or its default, or NULL for an optional one that is left out. */
  const TenonAttribute* (*attribute)(TenonShapes* self, const char* name);
  TenonStatus (*fail)(TenonShapes* self, const char* message);

  /* 0 for an input that is left out. */
  TenonType (*type)(TenonShapes* self, size_t input);
  size_t (*rank)(TenonShapes* self, size_t input);
  TenonSize (*size)(TenonShapes* self, size_t input, int64_t axis);
  /* Of a shape input, which is seen as an int64 vector. */
  TenonSize (*element)(TenonShapes* self, size_t input, int64_t position);

  TenonSize (*constant)(TenonShapes* self, int64_t value);
  TenonSize (*apply)(TenonShapes* self, int32_t operation, TenonSize a, TenonSize b);
  /* Whether `size` is known while building. If so, it is written to `value`. */
  int32_t (*known)(TenonShapes* self, TenonSize size, int64_t* value);
  /* Has the host check that `condition` is not 0: now if it can, else before each run. */
  TenonStatus (*require)(TenonShapes* self, TenonSize condition, const char* message);

  /* Sizes that depend on data. They can be axes of outputs, but take no part in arithmetic.
   * The kernel writes the Nth `counted` size, at most `most`, to TenonCall's counts[N]. An output
   * has room for that bound, and is dense at the size that is counted. */
  TenonSize (*counted)(TenonShapes* self, TenonSize most);
  /* A size with no bound. The kernel gets an output that has one from `allocate`. */
  TenonSize (*unbounded)(TenonShapes* self);

  /* Adds the next output. A node may use only the first few. */
  TenonStatus (*output)(TenonShapes* self, TenonType type, size_t rank, const TenonSize* shape);

  /* From version 2, for a rule that cannot tell by itself: how many outputs the node has, or 0 if
   * there is no node, and each one's type and rank as the model states them, or else those of the
   * first input. When an engine is loaded, they are what the rule declared at its build. */
  size_t expected_count;
  TenonType (*expected_type)(TenonShapes* self, size_t output);
  size_t (*expected_rank)(TenonShapes* self, size_t output);
};

typedef int32_t TenonDevice;
enum { TENON_CPU = 1, TENON_CUDA = 2 };

/* Both are dense. In the second, axis 1 is the innermost: [N, C, H, W] lies as N, H, W, C. */
typedef int32_t TenonLayout;
enum { TENON_ROW_MAJOR = 0, TENON_CHANNELS_LAST = 1 };

/* A kernel's input or output. */
typedef struct TenonBuffer {
  size_t struct_size;
  TenonType type;
  TenonLayout layout;
  size_t rank;
  /* In ONNX's order whatever the layout, with -1 for a size that is not known yet. */
  const int64_t* shape;
  /* On the kernel's device and aligned to 64 bytes, or NULL outside `run`. A shape input is int64
   * on the host. */
  void* data;

  /* From version 3: bounds that `shape` keeps in every run, and the sizes of the first profile's
   * opt shapes, or -1 where those do not tell. With no profile, the bounds are vast. Outside
   * `save`, `opt_shape` is `shape`. */
  const int64_t* min_shape;
  const int64_t* opt_shape;
  const int64_t* max_shape;
} TenonBuffer;

/* One node, as a kernel sees it. */
typedef struct TenonCall TenonCall;
struct TenonCall {
  size_t struct_size;
  TenonDevice device;
  size_t input_count;
  /* NULL for an input that is left out. A kernel must not write to them. */
  const TenonBuffer* const* inputs;
  size_t output_count;
  /* A kernel must write all of them. It is not run if all are empty. */
  const TenonBuffer* const* outputs;

  const TenonAttribute* (*attribute)(TenonCall* self, const char* name);
  /* Fails the build or the run, and says why. Returns TENON_FAILED. */
  TenonStatus (*fail)(TenonCall* self, const char* message);

  /* The rest is for `run`. */

  /* The cudaStream_t on which all work must be put. A kernel does not wait for it. */
  void* stream;
  /* How many threads a CPU kernel may use. */
  int32_t threads;
  /* On the device. Its contents do not outlast the call's work. */
  void* workspace;
  /* What `create` gave for this node in this context. From version 3, `workspace` has it too. */
  void* state;
  /* On the device, and 0 at first. */
  int64_t* counts;
  /* Device code that meets invalid data writes `fault_code` here, and the run fails. */
  int32_t* fault;
  int32_t fault_code;
  /* Gives the memory of an output that has an unbounded size, or NULL on failure. */
  void* (*allocate)(TenonCall* self, size_t output, const int64_t* shape);

  /* From version 3. */

  /* All that `attribute` can give. */
  size_t attribute_count;
  const TenonAttribute* const* attributes;
  /* What the operator's `save` stored for this node, or NULL outside an engine. */
  const void* saved;
  size_t saved_bytes;
  /* These two are for `save`. The first gives what the engine is to keep. */
  TenonStatus (*store)(TenonCall* self, const void* data, size_t bytes);
  TenonStatus (*warn)(TenonCall* self, const char* message);
};

enum {
  /* It waits for the device, allocates, or depends on more than its call. A CUDA graph replays a
   * kernel's launches without calling it, so it is kept out of those. */
  TENON_NO_CAPTURE = 1
};

/* One way to run an operator. Its functions may be called from several threads at once. */
typedef struct TenonKernel {
  size_t struct_size;
  TenonDevice device;
  /* Tells an operator's kernels for one device apart. The tuner picks the fastest. May be NULL. */
  const char* name;
  uint32_t flags;
  /* Whether it takes these types and layouts together, at every size. The host converts to the
   * nearest form that some kernel takes. */
  int32_t (*supports)(TenonCall* call, void* user_data);
  TenonStatus (*run)(TenonCall* call, void* user_data);
  /* These three may be NULL. `workspace` is asked once per set of shapes, in bytes. `create` is
   * called once per node and context, before the first run, and sees no dynamic size. */
  size_t (*workspace)(TenonCall* call, void* user_data);
  TenonStatus (*create)(TenonCall* call, void** state, void* user_data);
  void (*destroy)(void* state, void* user_data);
  void* user_data;
} TenonKernel;

enum {
  TENON_DEFAULTED = 0, /* A node without it gets `value`. */
  TENON_REQUIRED = 1,
  TENON_OPTIONAL = 2
};

typedef struct TenonAttributeRule {
  size_t struct_size;
  int32_t presence;
  /* The name and the kind, and any default. From version 3, kind 0 with no default takes any. */
  const TenonAttribute* value;
} TenonAttributeRule;

/* An operator that brings its own code. The engine stores the node's attributes, and needs the
 * library to run. */
typedef struct TenonOperator {
  size_t struct_size;
  const char* domain;
  const char* name;
  /* From 1. */
  int32_t version;
  size_t min_inputs;
  size_t max_inputs;
  /* Bit N is set if the values of input N decide shapes. */
  uint64_t shape_inputs;
  /* A node with any other attribute is refused. */
  size_t attribute_count;
  const TenonAttributeRule* const* attributes;
  TenonStatus (*infer)(TenonShapes* shapes, void* user_data);
  void* user_data;
  size_t kernel_count;
  const TenonKernel* const* kernels;
  /* May be NULL. It is the kernels' reference, and runs where none of them can. Of its fields only
   * `opset`, `expand` and `user_data` count. */
  const TenonFormula* formula;
  /* May be NULL, and the checker then guesses. Otherwise the list ends with NULL. */
  const TenonExample* const* examples;
  /* Bit N is set if input N holds coordinates or the like, and stays float32 where the others
   * become float16. */
  uint64_t float32_inputs;
  /* If not 0, attributes that have no rule are passed on as they are. */
  int32_t any_attributes;

  /* From version 3. Each may be NULL. */

  /* Called once per node while an engine is built, with the types and layouts that a kernel took.
   * What it gives to `store` stays in the engine. The checker also calls it with `saved` set, and
   * it must then read that back as `create` would, and store what it has read. */
  TenonStatus (*save)(TenonCall* call, void* user_data);
  /* The `plugin_version` by which a node asks for this operator, whatever the opset. A node that
   * has none asks for "1". */
  const char* version_name;
  /* An attribute in which a node may list further shape inputs. Negative ones count from the end.
   */
  const char* shape_inputs_attribute;
} TenonOperator;

/* Valid while `tenon_plugin` runs. Each kind of operator has its own `add_` function. */
typedef struct TenonHost TenonHost;
struct TenonHost {
  size_t struct_size;
  uint32_t abi_version;

  /* After a call of this, or a call of another that fails, the whole library is refused. */
  TenonStatus (*fail)(TenonHost* self, const char* message);
  TenonStatus (*add_formula)(TenonHost* self, const TenonFormula* formula);
  TenonStatus (*add_operator)(TenonHost* self, const TenonOperator* definition);
};

/* The plugin's entry point, called each time that the library is loaded. It adds the operators,
 * unless `host->abi_version` is below TENON_PLUGIN_ABI_VERSION, and returns the latter. */
TENON_PLUGIN_EXPORT uint32_t tenon_plugin(TenonHost* host);

/* A bridge's entry point. It does the same for the operators of a library that was written for
 * another runtime, given as a handle from dlopen. A bridge stays loaded. */
TENON_PLUGIN_EXPORT uint32_t tenon_bridge(TenonHost* host, void* library);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
