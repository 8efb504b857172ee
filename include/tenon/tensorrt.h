/* Makes a plugin a library of IPluginV3 creators for TensorRT. plugin.hpp includes this where
 * TENON_TRT_GUEST is the path of libtenon_trt10_guest.so or libtenon_trt11_guest.so, as the CMake
 * targets tenon::tensorrt10 and tenon::tensorrt11 have it; a plugin in C includes it itself. The
 * plugin needs none of TensorRT's headers, and links against nothing of TensorRT's or Tenon's.
 *
 * Such a library does not export `tenon_plugin`, so Tenon sees in it just what TensorRT does. */
#ifndef TENON_TENSORRT_H
#define TENON_TENSORRT_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, misc-definitions-in-headers): C. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives `count` IPluginCreatorInterface pointers. `logger_finder` may be NULL. */
TENON_PLUGIN_EXPORT void* const* tenon_trt_guest(uint32_t (*entry)(TenonHost* host),
                                                 void* logger_finder, int32_t* count);

#ifdef TENON_TRT_GUEST
#ifdef TENON_ORT_GUEST
#error "Build the plugin once for ONNX Runtime, and once more for TensorRT"
#endif
#ifndef __CUDA_ARCH__
__asm__(".hidden tenon_plugin");
#endif

__attribute__((weak, visibility("hidden"))) void* tenon_logger_finder = NULL;

TENON_PLUGIN_EXPORT __attribute__((weak)) void setLoggerFinder(void* finder) {
  tenon_logger_finder = finder;
}

TENON_PLUGIN_EXPORT __attribute__((weak)) void* const* getCreators(int32_t* count) {
  const char* slash = strrchr(TENON_TRT_GUEST, '/');
  const char* name = slash != NULL ? slash + 1 : TENON_TRT_GUEST;
  void* guest = dlopen(name, RTLD_NOW);
  if (guest == NULL) guest = dlopen(TENON_TRT_GUEST, RTLD_NOW);
  if (guest == NULL) {
    fprintf(stderr,
            "this plugin cannot load Tenon: %s\n"
            "  put the lib folder of a Tenon that has %s on LD_LIBRARY_PATH\n",
            dlerror(), name); /* NOLINT(*-mt-unsafe) */
    *count = 0;
    return NULL;
  }
  return ((__typeof__(&tenon_trt_guest))dlsym(guest, "tenon_trt_guest"))(
      tenon_plugin, tenon_logger_finder, count);
}
#endif

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, misc-definitions-in-headers) */

#endif
