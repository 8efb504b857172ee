# Parsing the standard library and the Graph is over half of the compiler's work, so it is done once
# for each set of flags. scripts/tidy.py does the same for clang-tidy.

set(standard_headers ${PROJECT_SOURCE_DIR}/cmake/standard_headers.h)
set(graph_headers ${PROJECT_SOURCE_DIR}/cmake/graph_headers.h)
set(test_headers ${PROJECT_SOURCE_DIR}/cmake/test_headers.h)

# Precompiles `headers` for the first of the targets, and lets the others use that.
function(tenon_precompile headers first)
  foreach(header ${headers})
    target_precompile_headers(${first} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${header}>")
  endforeach()
  foreach(target ${ARGN})
    target_precompile_headers(${target} REUSE_FROM ${first})
  endforeach()
  foreach(target ${first} ${ARGN})
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
      get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
      if(options)
        set_source_files_properties(${source} TARGET_DIRECTORY ${target}
                                    PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
      endif()
    endforeach()
  endforeach()
endfunction()

# Among `targets`, those that compile Tenon's own sources.
function(tenon_precompile_product)
  list(FILTER ARGN INCLUDE REGEX "^tenon_")
  list(FILTER ARGN EXCLUDE REGEX "^tenon_(ort_|trt|guest)") # The bridges.
  list(REMOVE_ITEM ARGN tenon_base tenon_sym tenon_ir tenon_cpu tenon_runtime tenon_builder
       tenon_stock)
  tenon_precompile(${standard_headers} tenon_base tenon_sym)
  tenon_precompile(${graph_headers} tenon_ir ${ARGN})
  tenon_precompile(${graph_headers} tenon_cpu) # OpenMP changes what the headers declare.
endfunction()
