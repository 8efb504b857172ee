/* A plugin in plain C: `c::Square`, and two operators that misuse the builder. */
#ifdef NO_ENTRY
#define tenon_plugin misspelled_entry
#endif
#include <tenon/plugin.h>

/* With `user_data`, the second factor is that made-up value. */
static TenonStatus square(TenonBuilder* builder, void* user_data) {
  const TenonValue x = builder->inputs[0];
  const TenonValue factors[] = {x, user_data != NULL ? *(const TenonValue*)user_data : x};
  const TenonOperation product = {sizeof product, "Mul", 2, factors, 0, NULL, 1};
  TenonValue result = TENON_NO_VALUE;
  builder->emit(builder, &product, &result);
  return builder->finish(builder, &result, 1);
}

static TenonStatus give_nothing(TenonBuilder* builder, void* user_data) {
  (void)builder;
  (void)user_data;
  return TENON_OK;
}

uint32_t tenon_plugin(TenonHost* host) {
  static TenonValue made_up = 99;
  /* The first stops short of its last field, as a struct from an earlier header would. */
  const TenonFormula formulas[] = {
      {offsetof(TenonFormula, user_data), "c", "Square", 1, 18, 1, 1, square, &made_up},
      {sizeof(TenonFormula), "c", "MadeUp", 1, 18, 1, 1, square, &made_up},
      {sizeof(TenonFormula), "c", "Nothing", 1, 18, 1, 1, give_nothing, NULL},
  };
  size_t count = sizeof formulas / sizeof *formulas;
#ifdef NO_OPERATORS
  count = 0;
#endif
  for (size_t i = 0; i < count; ++i) host->add_formula(host, &formulas[i]);
#ifdef NEWER_ABI
  return TENON_PLUGIN_ABI_VERSION + 1;
#else
  return TENON_PLUGIN_ABI_VERSION;
#endif
}
