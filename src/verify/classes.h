// Top-1 and top-5 accuracy of a classifier on labelled samples.
#pragma once

#include "io/samples.h"

namespace tenon {

struct Labels {
  /// One for each sample.
  Ints classes;
  /// If they come from folders: how many there are, and whether their names are the classes.
  int64_t folder_count = 0;
  bool are_numbers = false;
  /// Whether those numbers have another order as text.
  bool differs_as_text = false;

  /// Warns if the folders are not as many as the model's classes, and notes a doubtful order.
  void check_count(int64_t class_count, Reporter& reporter) const;
};

/// `samples` were read from `inputs`. `source` is "names", for images whose file names start with
/// their class; "folders", for the number or position of an image's folder; a .npy file of
/// integers; or a text file whose lines are `CLASS`, or `FILE CLASS` in any order.
Labels read_labels(const std::string& source, const std::vector<std::string>& inputs,
                   const Samples& samples);

/// What one classifier made of the samples so far.
struct Tally {
  /// Its first choice for each, or -1 if its scores are not finite.
  Ints classes;
  size_t top1 = 0;
  size_t top5 = 0;
  int64_t class_count = 0;

  /// `scores` has a row for each of `rows` samples, of which the first `labels.size()` count.
  void add(const NamedTensor& scores, int64_t rows, std::span<const int64_t> labels);
  double share(size_t hits) const {
    return static_cast<double>(hits) / static_cast<double>(classes.size());
  }
};

}  // namespace tenon
