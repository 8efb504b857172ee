# A plugin needs Tenon's public headers, and links against nothing of Tenon's.
function(tenon_plugin target folder source)
  add_library(${target} MODULE ${source})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

foreach(name hardswish swish)
  tenon_plugin(${name} ${PROJECT_BINARY_DIR}/plugins ${name}.cpp)
endforeach()
