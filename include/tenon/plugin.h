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
#define TENON_PLUGIN_ABI_VERSION 1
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

/* One standard ONNX operator, applied. */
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
};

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
} TenonFormula;

/* Valid while `tenon_plugin` runs. Each kind of operator has its own `add_` function. */
typedef struct TenonHost TenonHost;
struct TenonHost {
  size_t struct_size;
  uint32_t abi_version;

  /* After a call of this, or a call of another that fails, the whole library is refused. */
  TenonStatus (*fail)(TenonHost* self, const char* message);
  TenonStatus (*add_formula)(TenonHost* self, const TenonFormula* formula);
};

/* The plugin's entry point, called each time that the library is loaded. It adds the operators,
 * unless `host->abi_version` is below TENON_PLUGIN_ABI_VERSION, and returns the latter. */
TENON_PLUGIN_EXPORT uint32_t tenon_plugin(TenonHost* host);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
