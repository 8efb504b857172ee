find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

tenon_module(cpu LINKS DNNL::dnnl hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)

# Only the code asks for a fused multiply-add, so that fusing operators never changes a rounding.
file(GLOB hot_sources CONFIGURE_DEPENDS loops/*.cpp kernel/interpreter.cpp *_product.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS
  "-O2;-ffp-contract=off;-fno-strict-aliasing")

# The routines leave their inner loops to the compiler's vectorizer.
file(GLOB routine_sources CONFIGURE_DEPENDS routines/*.cpp)
set_source_files_properties(${routine_sources} PROPERTIES COMPILE_OPTIONS
  "-O3;-ffp-contract=off;-fno-strict-aliasing;-fno-trapping-math")

if(TENON_FUZZ)
  target_compile_options(tenon_cpu PRIVATE -fno-sanitize=fuzzer-no-link) # It slows inner loops.
endif()
