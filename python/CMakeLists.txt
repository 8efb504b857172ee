# The Python package, in python/tenon of the build folder. It uses only the C API, so it also builds
# by itself, for any Python, against an installed Tenon:
#
#   cmake -S python -B FOLDER -DCMAKE_PREFIX_PATH=TENON -DPython_EXECUTABLE=PYTHON

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(tenon_python LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  find_package(tenon REQUIRED)
  set(library tenon::builder)
  set(needed REQUIRED)
else()
  set(library tenon_builder)
  set(needed QUIET)
endif()

find_package(Python 3.11 ${needed} COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(nanobind ${needed} CONFIG HINTS ${Python_SITELIB}/nanobind/cmake)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "Python's headers or nanobind were not found, so the Python module is left out")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/tenon)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_STATIC NB_DOMAIN tenon NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_native PRIVATE ${library})
target_compile_options(_native PRIVATE -O1)
set_source_files_properties(native/context.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tenon tenon/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tenon/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
