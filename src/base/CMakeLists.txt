tenon_module(base LINKS Threads::Threads)
set_source_files_properties(tensor.cpp PROPERTIES COMPILE_OPTIONS -O3)
