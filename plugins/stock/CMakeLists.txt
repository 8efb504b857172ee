# The stock operators: a plugin like any other, which Tenon finds beside its runtime library.
file(GLOB_RECURSE formulas CONFIGURE_DEPENDS microsoft/*.cpp vision/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
tenon_plugin(tenon_stock ${PROJECT_BINARY_DIR}/lib vocabulary.cpp ${formulas} kernels/threads.cpp
             ${kernels})
target_include_directories(tenon_stock PRIVATE .)

find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(tenon_stock PRIVATE ${OpenMP_CXX_LIBRARIES})
separate_arguments(openmp_flags UNIX_COMMAND "${OpenMP_CXX_FLAGS}")
set_source_files_properties(kernels/threads.cpp PROPERTIES COMPILE_OPTIONS "${openmp_flags}")
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O3)
# Formulas run once for a node, and compile three times as fast this way.
set_source_files_properties(${formulas} PROPERTIES COMPILE_OPTIONS -O0)
if(CMAKE_CUDA_COMPILER)
  # An overlap at the threshold then falls on the same side as on the CPU.
  set_property(SOURCE kernels/suppress.cu APPEND PROPERTY COMPILE_OPTIONS -fmad=false)
endif()
