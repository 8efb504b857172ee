#include "io/samples.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/extension.h"
#include "io/images.h"
#include "io/polygraphy.h"
#include "io/tensor_files.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// Samples that are smaller than this share a batch.
constexpr int64_t kBatchElements = 1024;

/// Sorted, without hidden ones. A folder of input_N.pb files counts as one file.
void list_files(const fs::path& folder, std::vector<fs::path>& trail,
                std::vector<std::string>& files) {
  std::error_code error;
  const fs::path place = fs::canonical(folder, error);
  if (std::ranges::count(trail, place) != 0) return;  // A link leads back up.
  if (holds_tensors(folder, Side::Input)) return files.push_back(folder / "");
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error) fail("cannot read the folder \"{}\": {}", folder, error.message());
  std::ranges::sort(entries);
  trail.push_back(place);
  for (const fs::path& entry : entries) {
    if (entry.filename().native().starts_with('.')) continue;
    fs::is_directory(entry, error) ? list_files(entry, trail, files) : files.push_back(entry);
  }
  trail.pop_back();
}

bool has_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return false;
  const Tensor floats = tensor.cast(DType::F32);
  return std::ranges::any_of(floats.elements<float>(), [](float x) { return std::isnan(x); });
}

/// Whether `rows` rows may be split up and regrouped.
bool counts_samples(const PortInfo& port, int64_t rows) {
  if (port.axes.size() < 2) return false;
  const PortAxis& axis = port.axes.front();
  if (port.axes.size() >= 4) return true;
  if (axis.name.empty()) return axis.range.min > 0 && rows % axis.range.min == 0;
  return axis.name.find("atch") != std::string::npos;
}

}  // namespace

Samples::Samples(const SampleSource& source, std::vector<PortInfo> ports,
                 const NamedShapes& typical, Reporter& reporter)
    : ports_(std::move(ports)) {
  if (ports_.empty()) throw Error("the model has no input to take sample data", "leave it out");
  Unit named;
  for (const std::string& path : source.paths) {
    std::error_code absent;
    const bool names_its_input = path.find('=') != std::string::npos && !fs::exists(path, absent);
    names_its_input ? named.sources.push_back(path) : add_path(path, reporter);
  }
  if (!named.sources.empty()) units_.push_back(named);

  if (images_.empty() && source.images != ImageOptions{}) {
    throw Error("image options are given, but the data holds no images", "leave them out");
  }
  if (!images_.empty() && !units_.empty()) {
    throw Error("the data mixes images and arrays", "give one kind");
  }
  for (size_t unit = 0; unit < units_.size(); ++unit) {
    reporter.progress("checking the data", unit, units_.size());
    plan_arrays(unit, reporter);
  }
  if (!images_.empty()) {
    const auto hint = typical.find(ports_[0].name);
    preprocessing_.emplace(source.images, ports_[0], hint != typical.end() ? hint->second : Ints{},
                           images_[0], reporter);
    plan_rows(0, {preprocessing_->shape(std::ssize(images_))});
  }
  if (batches_.empty()) throw Error("the data holds no sample", "give arrays that are not empty");
  fill_batches(reporter);
}

void Samples::add_path(const std::string& path, Reporter& reporter) {
  std::error_code absent;
  if (!fs::exists(path, absent)) {
    throw Error(text("the data \"{}\" does not exist", path), "check the path");
  }
  if (fs::is_directory(path, absent)) return add_folder(path, reporter);
  if (ports_.size() == 1 && takes_images(ports_[0]) && is_image_file(path)) {
    return images_.push_back(path);
  }
  if (!has_extension(path, ".json")) return units_.push_back({{path}});
  for (std::vector<NamedTensor>& iteration : read_polygraphy(path, Side::Input)) {
    units_.push_back({{path}, std::move(iteration)});
  }
}

void Samples::add_folder(const std::string& folder, Reporter& reporter) {
  std::vector<fs::path> trail;
  std::vector<std::string> files;
  list_files(folder, trail, files);
  std::vector<std::string> images;
  std::vector<std::string> arrays;
  for (const std::string& file : files) {
    std::error_code absent;
    if (has_extension(file, ".npz") || has_extension(file, ".npy") || file.ends_with('/')) {
      arrays.push_back(file);
    } else if (fs::is_regular_file(file, absent) && is_image_file(file)) {
      images.push_back(file);
    }
  }
  const bool is_for_images = ports_.size() == 1 && takes_images(ports_[0]);
  const bool takes_these = is_for_images && !images.empty() && images.size() >= arrays.size();
  const std::vector<std::string>& taken = takes_these ? images : arrays;
  if (taken.empty() && !images.empty()) {
    throw Error(
        text("\"{}\" holds images, but the model's input is not one batch of them: {}", folder,
             ports_.size() == 1 ? describe_type(ports_[0]) : "it has several inputs"),
        "prepare the inputs yourself, and give a folder of .npz files");
  }
  if (taken.empty()) {
    throw Error(text("the folder \"{}\" {}", folder,
                     files.empty() ? "is empty" : "holds no images and no arrays"),
                "it takes JPEG or PNG images, or .npz or .npy files, at any depth");
  }
  if (const size_t others = files.size() - taken.size(); others != 0) {
    reporter.note(text("{} of the {} files in \"{}\" are passed over as no {}, such as \"{}\"",
                       others, files.size(), folder, takes_these ? "JPEG or PNG images" : "arrays",
                       *std::ranges::mismatch(files, taken).in1));
  }
  for (const std::string& file : taken) {
    takes_these ? images_.push_back(file) : units_.push_back({{file}});
  }
}

const std::vector<Tensor>& Samples::arrays(size_t unit, Reporter& reporter) const {
  if (loaded_unit_ == unit) return loaded_;
  loaded_unit_.reset();
  loaded_.clear();
  const auto& [sources, kept] = units_[unit];
  const auto tensors =
      kept.empty() ? read_tensors(sources, Side::Input, ports_, {}, reporter) : kept;
  std::vector<PortInfo> any_shape;
  for (const PortInfo& port : ports_) any_shape.push_back({port.name, port.dtype, {}, false});
  try {
    loaded_ = match_inputs(any_shape, tensors);
  } catch (const Error& error) {
    throw error.within(text("\"{}\"", join(sources)));
  }
  loaded_unit_ = unit;
  return loaded_;
}

void Samples::plan_arrays(size_t unit, Reporter& reporter) {
  const std::vector<Tensor>& tensors = arrays(unit, reporter);
  std::vector<Ints> shapes = shapes_of(tensors);
  const int64_t rows = shapes[0].empty() ? 0 : shapes[0].front();
  bool is_stack = true;
  bool is_batch = true;
  const std::string place = text("\"{}\"", join(units_[unit].sources));
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (has_nan(tensors[i])) {
      throw Error(text("{}: input \"{}\" holds NaN", place, ports_[i].name),
                  "sample data must be what the model will really get: mend or remove it");
    }
    const bool has_rows = ports_[i].has_rank && !shapes[i].empty() && shapes[i].front() == rows;
    is_stack &= has_rows && shapes[i].size() == ports_[i].axes.size() + 1;
    is_batch &= has_rows && counts_samples(ports_[i], rows);
  }
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (is_stack) shapes[i].erase(shapes[i].begin());
    PortInfo port = ports_[i];
    if (is_batch && !is_stack) port.axes.front() = {"batch"};
    try {
      check_form(port, shapes[i]);
    } catch (const Error& error) {
      throw error.within(place);
    }
  }
  if (is_stack) {
    for (int64_t row = 0; row < rows; ++row) batches_.push_back({{{unit, row, 1}}, shapes, 1});
  } else if (is_batch) {
    plan_rows(unit, shapes);
  } else {
    batches_.push_back({{{unit}}, shapes, 1});
  }
}

void Samples::plan_rows(size_t unit, std::vector<Ints> shapes) {
  const int64_t rows = shapes[0].front();
  int64_t elements = 1;
  for (Ints& shape : shapes) {
    shape.front() = 1;
    elements = std::max(elements, element_count(shape));
  }
  const Range range = ports_[0].axes.front().range;
  const int64_t size =
      std::max<int64_t>(1, std::clamp(kBatchElements / elements, range.min, range.max));
  for (int64_t row = 0; row < rows;) {
    const bool joins = !batches_.empty() && batches_.back().is_open &&
                       batches_.back().shapes == shapes &&
                       std::cmp_less(batches_.back().count, size);
    Plan& plan = joins ? batches_.back() : batches_.emplace_back(Plan{{}, shapes, 0, true});
    const int64_t taken = std::min(rows - row, size - static_cast<int64_t>(plan.count));
    plan.pieces.push_back({unit, row, taken});
    plan.count += taken;
    row += taken;
  }
}

void Samples::fill_batches(Reporter& reporter) {
  int64_t repeated = 0;
  for (Plan& plan : batches_) {
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (plan.is_open) {
        const auto count = static_cast<int64_t>(plan.count);
        plan.shapes[i].front() = std::max(count, ports_[0].axes.front().range.min);
        if (i == 0) repeated += plan.shapes[i].front() - count;
      }
      check_form(ports_[i], plan.shapes[i]);
    }
  }
  if (repeated != 0) reporter.note(text("{} samples are repeated, to fill a batch", repeated));
}

size_t Samples::sample_count() const {
  size_t total = 0;
  for (const Plan& plan : batches_) total += plan.count;
  return total;
}

Batch Samples::operator[](size_t index) const {
  const Plan& plan = batches_[index];
  Batch batch{{}, plan.count};
  for (size_t i = 0; i < ports_.size(); ++i) {
    batch.inputs.push_back({ports_[i].name, Tensor(ports_[i].dtype, plan.shapes[i])});
  }
  std::vector<size_t> filled(ports_.size());
  for (const auto& [unit, first, rows] : plan.pieces) {
    const auto start = images_.begin() + (preprocessing_ ? first : 0);
    const std::vector<Tensor> sources =
        preprocessing_ ? std::vector{preprocessing_->load({start, start + rows})} : arrays(unit);
    for (size_t i = 0; i < ports_.size(); ++i) {
      std::span<const char> bytes = sources[i].elements<char>();
      if (rows != 0 && !preprocessing_) {
        const size_t each = bytes.size() / sources[i].shape().front();
        bytes = bytes.subspan(first * each, rows * each);
      }
      std::ranges::copy(bytes, batch.inputs[i].tensor.mutable_elements<char>().data() + filled[i]);
      filled[i] += bytes.size();
    }
  }
  for (size_t i = 0; i < ports_.size(); ++i) {
    const std::span<char> bytes = batch.inputs[i].tensor.mutable_elements<char>();
    for (size_t at = filled[i]; at < bytes.size(); ++at) bytes[at] = bytes[at - filled[i]];
  }
  return batch;
}

}  // namespace tenon
