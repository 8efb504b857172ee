# Each folder under src/ is one object library; two shared libraries collect them.

# Defines tenon_NAME from the current folder's sources. LINKS are its third-party libraries.
function(tenon_module name)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(tenon_${name} OBJECT ${sources})
  target_include_directories(tenon_${name}
                             PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tenon_${name} PRIVATE fmt::fmt ${ARG_LINKS})
endfunction()

# Defines a shared library from FOLDERS under src/. USES are the shared libraries beneath it.
function(tenon_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;USES" ${ARGN})
  set(modules)
  foreach(folder ${ARG_FOLDERS})
    if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
      add_subdirectory(src/${folder})
      get_filename_component(module ${folder} NAME)
      if(tenon_${module} STREQUAL name)
        string(APPEND module _objects) # A folder cannot take its library's name.
      endif()
      list(APPEND modules tenon_${module})
    endif()
  endforeach()
  if(NOT modules)
    add_library(${name} INTERFACE)
    target_link_libraries(${name} INTERFACE ${ARG_USES})
    return()
  endif()
  add_library(${name} SHARED)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PRIVATE ${modules} PUBLIC fmt::fmt ${ARG_USES})
  # OpenMP's threads outlive any host that would unload it.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)
endfunction()

# Sets `result` to the targets defined so far in `folder` and the folders beneath it.
function(tenon_targets_under result folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    tenon_targets_under(beneath ${child})
    list(APPEND targets ${beneath})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# For a module with a proto/ folder. Under ThreadSanitizer, protobuf's messages gain a member that
# those of the prebuilt libonnx lack.
function(tenon_match_libonnx)
  if(TENON_SANITIZE STREQUAL "thread")
    file(GLOB sources proto/*.cpp)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
  endif()
endfunction()
