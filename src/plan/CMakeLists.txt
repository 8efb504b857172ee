tenon_module(plan)
