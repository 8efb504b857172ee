tenon_module(fusion)
