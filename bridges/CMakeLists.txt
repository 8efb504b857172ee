include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# A bridge may be made global, and must then add only the symbols in ARGN to the process's.
function(tenon_exports target)
  list(JOIN ARGN "; " names)
  file(CONFIGURE OUTPUT ${target}.exports CONTENT "{ global: @names@; local: *; };\n" @ONLY)
  target_link_options(${target} PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
endfunction()

# What runs a Tenon plugin's operators inside another runtime.
add_library(tenon_guest OBJECT guest/inference.cpp guest/lone_node.cpp guest/signatures.cpp)
target_include_directories(tenon_guest PUBLIC ${PROJECT_SOURCE_DIR}/include)

add_subdirectory(onnxruntime)
add_subdirectory(tensorrt)
