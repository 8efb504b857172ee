# Builds with clang's sanitizers. The one for addresses serves the fuzzers too.

if(TENON_SANITIZE STREQUAL "address")
  set(TENON_FUZZ ON)
  # vptr and function compare types across libraries, and plugins keep theirs to themselves.
  set(checks -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_options(-fsanitize=fuzzer-no-link)
else()
  set(checks -fsanitize=${TENON_SANITIZE})
endif()
add_compile_options(${checks} -gline-tables-only -fno-omit-frame-pointer)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${checks})

# oneDNN uses GCC's OpenMP, for which clang generates no threads: Tenon's own loops then take one.
file(GLOB gcc_headers ${CMAKE_PREFIX_PATH}/lib/gcc/*/*/include)
set(OpenMP_CXX_FLAGS "-fopenmp=libgomp -idirafter${gcc_headers}")
set(OpenMP_CXX_LIB_NAMES gomp)
set(OpenMP_gomp_LIBRARY ${CMAKE_PREFIX_PATH}/lib/libgomp.so)
