# `cmake --install` gives the bundle's layout, without the third-party libraries.

include(CMakePackageConfigHelpers)
set(package share/cmake/tenon)
configure_file(cmake/tenon-config.cmake ${package}/tenon-config.cmake COPYONLY)
# A plugin that is built for one release works with every later one.
write_basic_package_version_file(${package}/tenon-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${package}/ DESTINATION ${package})
# The libraries need this environment's libstdc++, and a program's own is loaded first. The bundle
# and the wheel carry theirs under another name, and do without this file.
file(CONFIGURE OUTPUT tenon-environment.cmake CONTENT
     "target_link_options(tenon::runtime INTERFACE \"LINKER:-rpath,@CMAKE_PREFIX_PATH@/lib\")\n" @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon-environment.cmake DESTINATION ${package})
install(DIRECTORY include/tenon DESTINATION include)

foreach(target tenon tenon-exec tenon_runtime tenon_builder tenon_cuda tenon_stock tenon_ort_bridge
               tenon_ort_guest tenon_trt_bridge tenon_trt10_guest tenon_trt11_guest)
  if(TARGET ${target})
    # CMake would pad the build folder's own with empty entries, which mean the current folder.
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                               INSTALL_RPATH "$ORIGIN/../lib"
                                               INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
  endif()
endforeach()
