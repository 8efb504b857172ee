tenon_module(ir)
