// Sample data as a series of batches that fit a model's inputs, read one at a time.
#pragma once

#include "io/preprocessing.h"

namespace tenon {

struct SampleSource {
  /// What `read_tensors` takes, or folders of such files or of images. Those that name their input
  /// make one set of inputs together.
  std::vector<std::string> paths;
  ImageOptions images;
};

struct Batch {
  /// In the order of the ports.
  std::vector<NamedTensor> inputs;
  /// How many samples it holds. Any rows after those repeat them, to fill a fixed batch size.
  size_t count = 0;
};

/// For one thread at a time.
class Samples {
 public:
  /// Checks all arrays now: their names, types and shapes, and that they hold no NaN. Batches are
  /// the smallest that the ports' ranges allow. `typical` may give the size of images.
  Samples(const SampleSource& source, std::vector<PortInfo> ports, const NamedShapes& typical,
          Reporter& reporter);

  size_t size() const { return batches_.size(); }
  size_t sample_count() const;
  Batch operator[](size_t index) const;
  const std::vector<Ints>& shapes(size_t index) const { return batches_[index].shapes; }
  const std::vector<PortInfo>& ports() const { return ports_; }
  /// In order, if the samples are images.
  const std::vector<std::string>& images() const { return images_; }

 private:
  /// The arrays of one file, or of the files that are given together.
  struct Unit {
    std::vector<std::string> sources;
    /// Of a file that can only be read whole, with others in it.
    std::vector<NamedTensor> kept;
  };

  /// Some rows of a unit's arrays, or some images. With no rows, it is all of the unit.
  struct Piece {
    size_t unit = 0;
    int64_t first = 0;
    int64_t rows = 0;
  };

  struct Plan {
    std::vector<Piece> pieces;
    std::vector<Ints> shapes;
    size_t count = 0;
    /// Whether its first axis counts its samples, so that more can join.
    bool is_open = false;
  };

  void add_path(const std::string& path, Reporter& reporter);
  void add_folder(const std::string& folder, Reporter& reporter);
  void plan_arrays(size_t unit, Reporter& reporter);
  void plan_rows(size_t unit, std::vector<Ints> shapes);
  void fill_batches(Reporter& reporter);
  const std::vector<Tensor>& arrays(size_t unit, Reporter& reporter = Reporter::silent()) const;

  std::vector<PortInfo> ports_;
  std::vector<Unit> units_;
  std::vector<std::string> images_;
  std::optional<Preprocessing> preprocessing_;
  std::vector<Plan> batches_;
  mutable std::optional<size_t> loaded_unit_;
  mutable std::vector<Tensor> loaded_;
};

}  // namespace tenon
