#include "verify/classes.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <ranges>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/extension.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "base/parsing.h"
#include "io/npy.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

int64_t leading_number(std::string_view name) {
  int64_t number = 0;
  if (std::from_chars(name.begin(), name.end(), number).ec == std::errc{}) return number;
  throw Error(text("the name \"{}\" does not give the number of a class", name),
              "start it with one, or give `folders`, a .npy file or a text file");
}

/// The last word, which numpy.savetxt spells as a float. A row of floats is scores, not a class.
int64_t class_in(std::string_view line, const std::string& place) {
  const std::string_view word = line.substr(line.find_last_of(" \t,") + 1);
  if (const auto whole = number_in<int64_t>(word)) return *whole;
  const std::string_view first = line.substr(0, line.find_first_of(" \t,"));
  const bool is_row = first.size() != line.size() && number_in<double>(first);
  const double number = number_in<double>(word).value_or(NAN);
  if (!is_row && number == std::trunc(number) && std::abs(number) <= INT32_MAX) {
    return static_cast<int64_t>(number);
  }
  throw Error(text("{} does not give the number of a class", place),
              "write one whole number on each line, alone or after a file's name");
}

/// The names of the folders that hold images, and of those beside them that hold none.
std::set<std::string> class_folders(const std::vector<std::string>& inputs,
                                    const std::vector<std::string>& images) {
  std::set<fs::path> holders;
  for (const fs::path image : images) holders.insert(image.parent_path());
  std::set<std::string> names;
  std::set<fs::path> parents;
  for (const fs::path& folder : holders) {
    names.insert(folder.filename());
    const auto is_inside = [&](const fs::path& input) {
      return (folder.parent_path() / "").native().starts_with((input / "").native());
    };
    if (std::ranges::any_of(inputs, is_inside)) parents.insert(folder.parent_path());
  }
  for (const fs::path& parent : parents) {
    for (std::error_code error; const auto& found : fs::directory_iterator(parent, error)) {
      const fs::path& entry = found.path();
      const auto next = holders.lower_bound(entry);
      const bool has_images =
          next != holders.end() && (*next / "").native().starts_with((entry / "").native());
      const std::string name = entry.filename();
      if (!has_images && !name.starts_with('.') && fs::is_directory(entry, error))
        names.insert(name);
    }
  }
  return names;
}

Labels by_folder(const std::vector<std::string>& inputs, const std::vector<std::string>& images) {
  const std::set<std::string> names = class_folders(inputs, images);
  Labels labels{.folder_count = std::ssize(names)};
  labels.are_numbers = std::ranges::all_of(
      names, [](const std::string& name) { return number_in<uint32_t>(name).has_value(); });
  std::map<std::string, int64_t> numbers;
  for (int64_t next = 0; const std::string& name : names) {
    numbers[name] = labels.are_numbers ? number_in<int64_t>(name).value() : next++;
  }
  labels.differs_as_text = !std::ranges::is_sorted(std::views::values(numbers));
  for (const fs::path image : images) {
    labels.classes.push_back(numbers.at(image.parent_path().filename()));
  }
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
    if (line.empty() || line.starts_with("# ")) continue;
    const size_t gap = line.find_last_of(" \t,");
    labels.push_back(class_in(line, text("line {} of \"{}\"", number, path)));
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
  if (has_extension(source, ".npy")) {
    const Tensor labels = decode_npy(map_data(source, "file of labels").contents());
    if (!is_integer(labels.dtype())) fail("the labels in \"{}\" must be integers", source);
    return labels.to_integers();
  }
  if (source != "names" && source != "folders") return from_text(source, images);
  if (images.empty()) {
    throw Error(text("--labels {} is for images, and the inputs are arrays", source),
                "give a .npy file or a text file");
  }
  Ints labels;
  for (const fs::path image : images) {
    labels.push_back(leading_number(image.filename().native()));
  }
  return labels;
}

}  // namespace

Labels read_labels(const std::string& source, const std::vector<std::string>& inputs,
                   const Samples& samples) {
  if (source == "folders" && !samples.images().empty()) return by_folder(inputs, samples.images());
  Ints labels = labels_in(source, samples.images());
  if (labels.size() == samples.sample_count()) return {std::move(labels)};
  throw Error(text("there are {} labels for {} samples", labels.size(), samples.sample_count()),
              "give one for each, in order");
}

void Labels::check_count(int64_t class_count, Reporter& reporter) const {
  if (differs_as_text) {
    reporter.note(
        "the folders' names are taken as the classes' numbers; if the model was trained "
        "with them in text order (1, 10, 2), as ImageFolder has them, give a file of labels");
  }
  if (folder_count == 0 || folder_count == class_count) return;
  reporter.warning(text(
      "the model has {} classes, and the data has folders for {}: {}", class_count, folder_count,
      are_numbers ? "their names are taken as the classes' numbers"
                  : "they are numbered in the order of their names, which may not be the model's; "
                    "give each class one folder, even if it is empty, or name them by number"));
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
