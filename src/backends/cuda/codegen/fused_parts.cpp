#include "backends/cuda/codegen/fused_parts.h"

#include "backends/cuda/codegen/body.h"
#include "backends/cuda/codegen/factors.h"
#include "base/error.h"

namespace tenon::cuda {

std::string epilogue_members(SourceWriter& writer, const Contraction& form, int count) {
  const Kernel& kernel = form.epilogue;
  BodyWriter body(writer, kernel, Lanes(form.column, count, "group"));
  std::string fields;
  std::string fetches;
  std::string rest;
  for (int i = 0; i < std::ssize(kernel.body); ++i) {
    rest += body.declaration(i);
    const auto load = body.split_load(i, text("fetched.f{}", i));
    rest += load ? load->unpacking : body.computation(i);
    if (!load) continue;
    fields += text("{} f{}; ", load->stored_type, i);
    fetches += text("fetched.f{} = {};\n", i, load->fetch);
  }
  rest += body.store(body.kernel().stores.front());
  return text(
      "static constexpr int kLanes = {0};\nstruct Fetched {{ {1}}};\n"
      "DEVICE Fetched fetch({4}) const {{\nFetched fetched;\n{2}return fetched;\n}}\n"
      "DEVICE void finish(const {5} (&sums)[{0}], const Fetched& fetched, {4}) const "
      "{{\n{3}}}\n",
      count, fields, fetches, rest, "index_t z, index_t m, index_t group", sum_type(form.dtype));
}

std::string source_member(SourceWriter& writer, const Contraction& form, Expr offset,
                          const Lanes& lanes, std::string_view parameters) {
  const std::string_view type = short_name(form.dtype);
  std::string code;
  if (form.prologue) {
    const Kernel kernel = at_element(*form.prologue, offset);
    BodyWriter body(writer, kernel, lanes);
    for (int i = 0; i < std::ssize(kernel.body); ++i) {
      code += body.declaration(i);
      code += body.computation(i);
    }
    code += text(
        "f32 run[{0}];\nLANES({0}) run[l] = {1};\nPack<{2}, {0}> pack;\n"
        "store_pack(reinterpret_cast<{2}*>(&pack), run);\nreturn pack;\n",
        lanes.count, body.value(kernel.stores.front().value), type);
  } else {
    const std::optional<Expr> start = lanes.run_start(lanes.spread(offset));
    TENON_ASSERT(start.has_value());
    const std::string buffer = writer.buffer(form.a.buffer);
    code = text("return load_pack<{}>({} + {});\n", lanes.count, buffer, writer.index(*start));
  }
  return text("DEVICE Pack<{}, {}> made({}) const {{\n{}}}\n", type, lanes.count, parameters, code);
}

}  // namespace tenon::cuda
