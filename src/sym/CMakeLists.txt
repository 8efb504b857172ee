tenon_module(sym)
