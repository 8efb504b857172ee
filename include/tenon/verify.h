/* Tenon's C API for holding an engine against what it should compute: what `tenon verify` does. It
 * needs libtenon_builder.so, keeps the conventions of runtime.h, and is there from version 2. */
#ifndef TENON_VERIFY_H
#define TENON_VERIFY_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include "builder.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TenonNamedTensors {
  size_t struct_size;
  size_t count;
  const char* const* names;
  const TenonTensor* const* tensors;
} TenonNamedTensors;

/* Each field may be NULL. */
typedef struct TenonExpectation {
  size_t struct_size;
  /* Without them, seeded random ones are tried at the opt, min and max shapes of each profile. */
  const TenonNamedTensors* inputs;
  /* The expected outputs for those inputs. */
  const TenonNamedTensors* golden;
  /* Without golden outputs, its unfused float32 run on the CPU is what is expected. With neither,
   * the engine's own graph is. Either also serves to find the first node that differs. */
  const TenonNetwork* against;
  /* By default they suit the precision and the scale of the expected values. */
  const double* atol;
  const double* rtol;
} TenonExpectation;

typedef struct TenonComparison {
  size_t struct_size;
  const char* output;
  /* "" if it passes. */
  const char* failure;
  double atol;
  double rtol;
  /* Over the elements that are finite on both sides. */
  double max_abs_error;
  double max_rel_error;
  double cosine;
} TenonComparison;

/* The result of one run. */
typedef struct TenonVerdict {
  size_t struct_size;
  /* As the command's --shapes takes them. */
  const char* shapes;
  /* "" if it passes. Comparing nothing at all is a failure. */
  const char* failure;
  size_t output_count;
  const TenonComparison* const* outputs;
  /* The first divergence, and a sentence on its cause. All are NULL unless an output differs. */
  const char* node;
  const char* tensor;
  const char* cause;
} TenonVerdict;

/* Calls `judged` for each run, at least once, and stops after one that fails. Such a verdict is no
 * failure of this function. `runtime` gives the callbacks, and the plugins of both sides.
 * Shapes of its own choosing at which nothing is compared get no verdict if others pass. */
TENON_API TenonStatus tenon_verify(const TenonRuntime* runtime, const TenonEngine* engine,
                                   const TenonExpectation* expectation,
                                   void (*judged)(void* user_data, const TenonVerdict* verdict),
                                   void* user_data);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
