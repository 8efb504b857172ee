// Plugins that each use one part of TensorRT's interfaces.
#include <algorithm>

#include "bases.h"

namespace {

using Op = DimensionOperation;

void report(const std::string& message, ILogger::Severity severity = ILogger::Severity::kWARNING) {
  getLogger()->log(severity, message.c_str());
}

std::string spelled(const Dims& dims) {
  std::string list;
  for (int32_t i = 0; i < dims.nbDims; ++i) list += (i == 0 ? "" : "x") + std::to_string(dims.d[i]);
  return list;
}

/// Logs its fields and its bounds. Every run of it fails.
struct Reports : BaseV3<Reports> {
  static constexpr const char* kName = "Reports";
  static std::vector<PluginField> fields() {
    return {{"integers", nullptr, PluginFieldType::kINT32, 2},
            real_field("real"),
            {"words", nullptr, PluginFieldType::kCHAR, 1},
            {"weights", nullptr, PluginFieldType::kINT64, 1}};
  }

  explicit Reports(const PluginFieldCollection& given) {
    for (const PluginField& field : std::vector(given.fields, given.fields + given.nbFields)) {
      std::string line = field.name + (" of type " + std::to_string(static_cast<int>(field.type)));
      for (int32_t i = 0; i < field.length; ++i) line += " " + element(field, i);
      report(line + ".");
    }
  }

  static std::string element(const PluginField& field, int32_t i) {
    switch (field.type) {
      case PluginFieldType::kINT32:
        return std::to_string(static_cast<const int32_t*>(field.data)[i]);
      case PluginFieldType::kINT64:
        return std::to_string(static_cast<const int64_t*>(field.data)[i]);
      case PluginFieldType::kFLOAT32:
        return std::to_string(static_cast<const float*>(field.data)[i]);
      default:
        return std::to_string(static_cast<const uint8_t*>(field.data)[i]);
    }
  }

  int32_t configurePlugin(const DynamicPluginTensorDesc* in, int32_t,
                          const DynamicPluginTensorDesc*, int32_t) noexcept override {
    report("shape " + spelled(in->desc.dims) + ", min " + spelled(in->min) + ", opt " +
           spelled(in->opt) + ", max " + spelled(in->max));
    return 0;
  }

  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const*,
                  void* const*, void*, cudaStream_t) noexcept override {
    report("this one never runs", ILogger::Severity::kERROR);
    return 7;
  }
};

struct Stride {
  int32_t step;
  /// Known only once it is configured, so it reaches a run only through the engine.
  int32_t most_rows;
};

/// Every `step`th column of a matrix, plus the most rows that it may have. They pass through the
/// workspace.
struct Columns : DynamicV2<Columns, Stride> {
  static constexpr const char* kName = "Columns";
  static std::vector<PluginField> fields() {
    return {{"step", nullptr, PluginFieldType::kINT32, 1}};
  }

  explicit Columns(const PluginFieldCollection& given) { state.step = field_or(given, "step", 1); }

  DimsExprs getOutputDimensions(int32_t, const DimsExprs* inputs, int32_t,
                                IExprBuilder& sizes) noexcept override {
    return {2,
            {inputs[0].d[0],
             sizes.operation(Op::kCEIL_DIV, *inputs[0].d[1], *sizes.constant(state.step))}};
  }
  void configurePlugin(const DynamicPluginTensorDesc* in, int32_t, const DynamicPluginTensorDesc*,
                       int32_t) noexcept override {
    if (in->desc.dims.d[0] < 0) state.most_rows = static_cast<int32_t>(in->max.d[0]);
  }
  size_t getWorkspaceSize(const PluginTensorDesc*, int32_t, const PluginTensorDesc* out,
                          int32_t) const noexcept override {
    return volume(out->dims) * sizeof(float);
  }

  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc* out,
                  const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t stream) noexcept override {
    const std::vector<float> x = download(inputs[0], volume(in->dims), stream);
    std::vector<float> y;
    for (int64_t i = 0; i < volume(in->dims); ++i) {
      if (i % in->dims.d[1] % state.step == 0) y.push_back(x[i] + state.most_rows);
    }
    upload(workspace, y, stream);
    return upload(outputs[0], download(workspace, volume(out->dims), stream), stream);
  }
};

/// A vector for each DimensionOperation, whose length is that of the two axes of its input.
struct Arithmetic : DynamicV2<Arithmetic, char> {
  static constexpr const char* kName = "Arithmetic";
  explicit Arithmetic(const PluginFieldCollection& /*given*/) {}

  int32_t getNbOutputs() const noexcept override { return 9; }
  DimsExprs getOutputDimensions(int32_t output, const DimsExprs* inputs, int32_t,
                                IExprBuilder& sizes) noexcept override {
    return {1, {sizes.operation(static_cast<Op>(output), *inputs[0].d[0], *inputs[0].d[1])}};
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc* out, const void* const*,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    for (int32_t i = 0; i < 9; ++i)
      upload(outputs[i], std::vector<float>(out[i].dims.d[0]), stream);
    return 0;
  }
};

/// Adds each channel's number to it, and takes only channels last.
struct Numbered : DynamicV2<Numbered, char> {
  static constexpr const char* kName = "Numbered";
  explicit Numbered(const PluginFieldCollection& /*given*/) {}

  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return tensors[position].type == DataType::kFLOAT &&
           tensors[position].format == TensorFormat::kHWC;
  }
  DataType getOutputDataType(int32_t, const DataType* types, int32_t) const noexcept override {
    if (types[0] == DataType::kHALF) std::abort();
    return types[0];
  }
  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    std::vector<float> x = download(inputs[0], volume(in->dims), stream);
    for (size_t i = 0; i < x.size(); ++i) x[i] += static_cast<float>(i % in->dims.d[1]);
    return upload(outputs[0], x, stream);
  }
};

/// Takes any type in any format, unless `first` names that of its first input. Logs what it gets.
struct Careless : DynamicV2<Careless, int32_t> {
  static constexpr const char* kName = "Careless";
  static std::vector<PluginField> fields() {
    return {{"first", nullptr, PluginFieldType::kINT32, 1}};
  }

  explicit Careless(const PluginFieldCollection& given) { state = field_or(given, "first", -1); }

  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return position != 0 || state < 0 || tensors[0].format == static_cast<TensorFormat>(state);
  }
  void configurePlugin(const DynamicPluginTensorDesc* in, int32_t count,
                       const DynamicPluginTensorDesc*, int32_t) noexcept override {
    std::string line = "it gets";
    for (int32_t i = 0; i < count; ++i) {
      line += " type " + std::to_string(static_cast<int>(in[i].desc.type)) + " in format " +
              std::to_string(static_cast<int>(in[i].desc.format));
    }
    report(line + ".");
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const*,
                  void* const*, void*, cudaStream_t) noexcept override {
    return 1;
  }
};

/// The positive elements, and a size tensor that counts them.
struct Positives : BaseV3<Positives> {
  static constexpr const char* kName = "Positives";
  explicit Positives(const PluginFieldCollection& /*given*/) {}

  int32_t getNbOutputs() const noexcept override { return 2; }
  int32_t getOutputDataTypes(DataType* outputs, int32_t, const DataType*,
                             int32_t) const noexcept override {
    outputs[0] = DataType::kFLOAT;
    outputs[1] = DataType::kINT32;
    return 0;
  }
  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return position == 2 || BaseV3::supportsFormatCombination(position, tensors, 1, 2);
  }
  int32_t getOutputShapes(const DimsExprs* inputs, int32_t, const DimsExprs*, int32_t,
                          DimsExprs* outputs, int32_t, IExprBuilder& sizes) noexcept override {
    outputs[0] = {1, {sizes.declareSizeTensor(1, *inputs[0].d[0], *inputs[0].d[0])}};
    outputs[1].nbDims = 0;
    return 0;
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    std::vector<float> x = download(inputs[0], count, stream);
    std::erase_if(x, [](float value) { return value <= 0; });
    upload(outputs[0], x, stream);
    return upload(outputs[1], std::vector{static_cast<int32_t>(x.size())}, stream);
  }
};

/// Repeats its one data input to fill the shape that its shape input holds.
struct Cycle : BaseV3<Cycle> {
  static constexpr const char* kName = "Cycle";
  explicit Cycle(const PluginFieldCollection& /*given*/) {}

  int32_t getOutputShapes(const DimsExprs*, int32_t data_count, const DimsExprs* shapes,
                          int32_t shape_count, DimsExprs* outputs, int32_t,
                          IExprBuilder&) noexcept override {
    outputs[0] = shapes[0];
    if (data_count == 1 && shape_count == 1) return 0;
    report("it takes one shape input", ILogger::Severity::kERROR);
    return 3;
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc* out, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    const std::vector<float> x = download(inputs[0], count, stream);
    std::vector<float> y(volume(out->dims));
    for (size_t i = 0; i < y.size() && !x.empty(); ++i) y[i] = x[i % x.size()];
    return upload(outputs[0], y, stream);
  }
};

#if NV_TENSORRT_VERSION >= 100300
/// Adds its tactic to the first element, in place.
struct InPlace : BaseV3<InPlace, IPluginV3OneBuildV2> {
  static constexpr const char* kName = "InPlace";
  explicit InPlace(const PluginFieldCollection& /*given*/) {}

  int32_t getAliasedInput(int32_t) noexcept override { return 0; }
  int32_t getNbTactics() noexcept override { return 1; }
  int32_t getValidTactics(int32_t* tactics, int32_t) noexcept override {
    tactics[0] = 5;
    return 0;
  }
  int32_t setTactic(int32_t given) noexcept override {
    tactic = static_cast<float>(given);
    return 0;
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    if (inputs[0] != outputs[0]) return 1;
    return upload(outputs[0], std::vector{download(inputs[0], 1, stream)[0] + tactic}, stream);
  }

  float tactic = 0;
};
using InPlaceCreator = CreatorV3<InPlace>;
REGISTER_TENSORRT_PLUGIN(InPlaceCreator);
#endif

/// Multiplies by a number that tells which of several plugins of one name a node got.
template <int kFactor>
struct Times : BaseV3<Times<kFactor>> {
  static constexpr const char* kName = "Times";
  static constexpr const char* kVersion = kFactor == 2 ? "2" : kFactor == 3 ? "003" : "1";
  static constexpr const char* kSpace = kFactor == 4 ? "other" : "";
  explicit Times(const PluginFieldCollection& /*given*/) {
    report("times " + std::to_string(kFactor));
  }

  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    std::vector<float> x = download(inputs[0], this->count, stream);
    for (float& value : x) value *= kFactor;
    return upload(outputs[0], x, stream);
  }
};

}  // namespace

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count) {
  return list_creators<CreatorV3<Reports>, CreatorV2<Columns>, CreatorV2<Arithmetic>,
                       CreatorV2<Numbered>, CreatorV3<Positives>, CreatorV3<Cycle>,
                       CreatorV3<Times<1>>, CreatorV3<Times<2>>, CreatorV3<Times<3>>,
                       CreatorV3<Times<4>>, CreatorV2<Careless>>(count);
}
