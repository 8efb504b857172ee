#include "backends/cuda/codegen/contraction.h"

#include "fusion/epilogue.h"

namespace tenon::cuda {
namespace {

Axis flat_axis(std::string name, Expr extent) {
  return {Expr::index(std::move(name), extent), extent};
}

Position unflattened(const Axis& axis, const Dims& shape) {
  return reshaped_position(position_of({axis}), {axis.extent}, shape);
}

Kernel at_position(const Kernel& kernel, const Position& position) {
  Kernel moved = kernel;
  moved.parallel.clear();
  return with_expressions(std::move(moved), [&](Expr e) {
    return recombine(substitute(e, [&](Expr atom) -> std::optional<Expr> {
      for (size_t axis = 0; axis < position.size(); ++axis) {
        if (atom == kernel.parallel[axis].index) return position[axis];
      }
      return std::nullopt;
    }));
  });
}

}  // namespace

Kernel at_element(const Kernel& prologue, Expr offset) {
  Dims extents;
  for (const Axis& axis : prologue.parallel) extents.push_back(axis.extent);
  return at_position(prologue, reshaped_position({offset}, {product(extents)}, extents));
}

Contraction contraction_of(const ConvTask& conv) {
  Dims pixels = result_shape(conv.epilogue);
  const Expr outputs = floor_div(pixels[1], conv.groups);
  const Expr inputs = floor_div(conv.x.shape[1], conv.groups);
  pixels[1] = 1;
  Dims reach(conv.weights.shape.begin() + 2, conv.weights.shape.end());
  reach.push_back(inputs);

  Contraction form{conv.x.dtype, flat_axis("z", conv.groups), flat_axis("m", product(pixels)),
                   flat_axis("n", outputs), flat_axis("k", product(reach))};
  const Position flat = position_of({form.batch, form.column});
  Position out = unflattened(form.row, pixels);
  Position taps = unflattened(form.depth, reach);
  const Expr within_group = taps.back();
  taps.pop_back();
  out[1] = flat[0] * outputs + flat[1];

  Position x{out[0], flat[0] * inputs + within_group};
  Position weight = conv.transposed ? Position{x[1], flat[1]} : Position{out[1], within_group};
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    x.push_back(window_position(conv.window, axis, conv.transposed, conv.x.shape[axis + 2],
                                out[axis + 2], taps[axis], form.a.guards));
    weight.push_back(taps[axis]);
  }
  form.a.buffer = conv.x.buffer;
  form.a.offset = offset_of(conv.x, x);
  form.b = {conv.weights.buffer, offset_of(conv.weights, weight), {}};
  form.epilogue = at_position(conv.epilogue, out);
  form.overlapping = product(reach) != inputs;
  form.conv = conv;
  return form;
}

Contraction contraction_of(const MatMulTask& product) {
  const Dims batch(product.a.shape.begin(), product.a.shape.end() - 2);
  Contraction form{product.a.dtype, flat_axis("z", tenon::product(batch)),
                   flat_axis("m", product.a.shape[batch.size()]),
                   flat_axis("n", product.b.shape.back()), flat_axis("k", product.a.shape.back())};
  const auto at = [&](const Axis& first, const Axis& second) {
    Position position = unflattened(form.batch, batch);
    for (const Expr index : position_of({first, second})) position.push_back(index);
    return position;
  };
  form.a = {product.a.buffer, offset_of(product.a, at(form.row, form.depth)), {}};
  form.b = {product.b.buffer, offset_of(product.b, at(form.depth, form.column)), {}};
  form.epilogue = at_position(product.epilogue, at(form.row, form.column));
  return form;
}

}  // namespace tenon::cuda
