# Each folder here that holds *_test.cpp files becomes one GoogleTest program, build/tests/FOLDER_test.

find_package(GTest REQUIRED)

if(TENON_FUZZ)
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${folder}_test PRIVATE -O0)
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE tenon_builder GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

# The first is C++17, and in the second `tenon::Value` is that of the plugin headers.
list(REMOVE_ITEM folders api plugin)
list(TRANSFORM folders APPEND _test)
list(REVERSE folders) # All wait for the first, so that is a small one.
tenon_precompile("${test_headers};${graph_headers}" ${folders})

add_test(NAME backends_cuda COMMAND backends_test --device=cuda)
set_tests_properties(backends_cuda PROPERTIES SKIP_RETURN_CODE 77)
