set(source_dir TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_definitions(fuzz_test PRIVATE ${source_dir})

# Every build compiles the entry point, so that it is linted.
add_library(fuzzer_entry OBJECT driver/fuzzer.cpp)
target_include_directories(fuzzer_entry PUBLIC ${PROJECT_SOURCE_DIR}/tests)
if(TENON_FUZZ)
  add_executable(fuzzer targets.cpp)
  target_compile_definitions(fuzzer PRIVATE ${source_dir})
  target_link_libraries(fuzzer PRIVATE fuzzer_entry tenon_builder)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
