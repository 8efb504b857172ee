tenon_module(plugin LINKS ${CMAKE_DL_LIBS})
