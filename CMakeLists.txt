cmake_minimum_required(VERSION 3.25)
project(tenon VERSION 0.1.0 LANGUAGES C CXX)

option(TENON_TESTS "Build the tests" ON)
option(TENON_PYTHON "Build the Python module where nanobind is found" ON)
option(TENON_CUDA "Build the CUDA backend where a toolkit is found" ON)
set(TENON_SANITIZE "" CACHE STRING "address or thread; it takes clang")

include(cmake/settings.cmake)
include(cmake/modules.cmake)
include(cmake/precompiled.cmake)

# Dependencies run one way: a folder may use only those before it.
tenon_library(tenon_runtime FOLDERS base sym ir plugin fusion plan backends/cpu engine api/running)
tenon_library(tenon_builder USES tenon_runtime
              FOLDERS reference onnx surgeon passes io builder calibration verify report api/building)

foreach(folder src/backends/cuda plugins bridges apps)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(TENON_PYTHON)
  add_subdirectory(python)
endif()

# Everything defined so far: all but the tests.
tenon_targets_under(product_targets ${PROJECT_SOURCE_DIR})
tenon_precompile_product(${product_targets})
add_custom_target(product)
add_dependencies(product ${product_targets})

include(cmake/install.cmake)

if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples/deploy)
endif()
