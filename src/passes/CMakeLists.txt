tenon_module(passes)
