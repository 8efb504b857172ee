tenon_module(verify)
