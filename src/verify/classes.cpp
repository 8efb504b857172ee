#include "verify/classes.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "base/parsing.h"
#include "io/npy.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSources = "give `names`, `folders`, a .npy file or a text file";

int64_t leading_number(std::string_view word, bool is_whole, const std::string& place) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error == std::errc{} && (!is_whole || end == word.end())) return number;
  throw Error(text("{} does not give the number of a class", place), kSources);
}

Ints by_folder(const std::vector<std::string>& images) {
  std::map<std::string, int64_t> numbers;
  for (const fs::path image : images) numbers[image.parent_path().filename()];
  for (int64_t next = 0; auto& [folder, number] : numbers) number = next++;
  Ints labels;
  for (const fs::path image : images) labels.push_back(numbers[image.parent_path().filename()]);
  return labels;
}

Ints from_text(const std::string& path, const std::vector<std::string>& images) {
  const MappedFile source = map_text(path, "file of labels");
  std::istringstream lines(std::string(without_byte_order_mark(source.contents())));
  Ints labels;
  std::multimap<std::string, std::pair<std::string, int64_t>> by_name;
  std::string line;
  for (size_t number = 1; std::getline(lines, line); ++number) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line.empty()) continue;
    const size_t gap = line.find_last_of(" \t,");
    labels.push_back(
        leading_number(line.substr(gap + 1), true, text("line {} of \"{}\"", number, path)));
    if (gap == std::string::npos) continue;
    const fs::path file = line.substr(0, line.find_last_not_of(" \t,", gap) + 1);
    by_name.insert({file.filename(), {"/" + file.lexically_normal().string(), labels.back()}});
  }
  if (by_name.empty() || images.empty()) return labels;
  labels.clear();
  for (const std::string& image : images) {
    const auto [first, last] = by_name.equal_range(fs::path(image).filename());
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      return ("/" + image).ends_with(entry.second.first) || std::next(first) == last;
    });
    if (found == last) {
      throw Error(text("\"{}\" has no label for \"{}\"", path, image),
                  "add one, or remove the image");
    }
    labels.push_back(found->second.second);
  }
  return labels;
}

Ints labels_in(const std::string& source, const std::vector<std::string>& images) {
  if (source.ends_with(".npy")) {
    const Tensor labels = decode_npy(map_data(source, "file of labels").contents());
    if (!is_integer(labels.dtype())) fail("the labels in \"{}\" must be integers", source);
    return labels.to_integers();
  }
  if (source != "names" && source != "folders") return from_text(source, images);
  if (images.empty()) {
    throw Error(text("--labels {} is for images, and the inputs are arrays", source),
                "give a .npy file or a text file");
  }
  if (source == "folders") return by_folder(images);
  Ints labels;
  for (const fs::path image : images) {
    labels.push_back(
        leading_number(image.filename().native(), false, text("the name \"{}\"", image)));
  }
  return labels;
}

}  // namespace

Ints read_labels(const std::string& source, const Samples& samples) {
  Ints labels = labels_in(source, samples.images());
  if (labels.size() == samples.sample_count()) return labels;
  throw Error(text("there are {} labels for {} samples", labels.size(), samples.sample_count()),
              "give one for each, in order");
}

void Tally::add(const NamedTensor& scores, int64_t rows, std::span<const int64_t> labels) {
  class_count = scores.tensor.size() / rows;
  if (class_count < 2 || !is_float(scores.tensor.dtype()) ||
      std::ranges::count(scores.tensor.shape(), class_count) == 0) {
    throw Error(text("output \"{}\" is {}, not a row of scores for each sample", scores.name,
                     describe_type(scores.tensor)),
                "--labels is for classifiers, whose first output has those");
  }
  const std::vector<double> all = scores.tensor.to_doubles();
  for (size_t sample = 0; sample < labels.size(); ++sample) {
    const int64_t label = labels[sample];
    if (label < 0 || label >= class_count) {
      throw Error(text("a label is {}, but the model has {} classes", label, class_count),
                  "classes are numbered from 0");
    }
    const auto row = std::span(all).subspan(sample * class_count, class_count);
    if (std::ranges::any_of(row, [](double score) { return !(score < INFINITY); })) {
      classes.push_back(-1);
      continue;
    }
    classes.push_back(std::ranges::max_element(row) - row.begin());
    // Of equal scores the first counts as the higher, so that ties flatter nothing.
    const auto higher =
        std::ranges::count_if(row, [&](double score) { return score > row[label]; }) +
        std::ranges::count(row.first(label), row[label]);
    top1 += higher == 0 ? 1 : 0;
    top5 += higher < 5 ? 1 : 0;
  }
}

}  // namespace tenon
