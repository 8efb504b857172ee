tenon_module(reference)
# Constant folding runs these over whole weight tensors.
set_source_files_properties(elementwise.cpp contraction.cpp PROPERTIES COMPILE_OPTIONS -O2)
