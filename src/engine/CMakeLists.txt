find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

tenon_module(engine LINKS ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(tenon_engine SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
