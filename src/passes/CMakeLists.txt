tenon_module(passes)
# It scans every weight.
set_source_files_properties(half_policy.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
