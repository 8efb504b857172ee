// Fourier transforms of any length in O(n log n), computed in doubles.
#include <array>
#include <bit>
#include <complex>
#include <numbers>

#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

using Complex = std::complex<double>;

/// A pass costs its radix per element; beyond this, two transforms of twice the length are faster.
constexpr int64_t kLargestRadix = 31;

/// Without the standard product's slow recovery of infinities.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// exp(-2 pi i power / length)
Complex root(int64_t power, int64_t length) {
  return std::polar(
      1.0, -2 * std::numbers::pi * static_cast<double>(power) / static_cast<double>(length));
}

/// Nothing if `length` has a prime factor above kLargestRadix.
std::optional<Ints> radices_of(int64_t length) {
  Ints radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

/// Stockham's form, for a length with small factors: each pass goes from one array to the other,
/// and the result comes out in order.
class SmoothTransform {
 public:
  explicit SmoothTransform(int64_t length) : radices_(radices_of(length).value_or(Ints())) {
    for (int64_t power = 0; power < length; ++power) roots_.push_back(root(power, length));
  }

  int64_t length() const { return std::ssize(roots_); }

  /// Exchanges the two pointers as needed, so that `data` is the result.
  void run(Complex*& data, Complex*& spare) const {
    int64_t stride = 1;
    for (const int64_t radix : radices_) {
      if (radix == 4) {
        pass_of_four(data, spare, stride);
      } else {
        pass(data, spare, stride, radix);
      }
      std::swap(data, spare);
      stride *= radix;
    }
  }

 private:
  void pass_of_four(const Complex* from, Complex* to, int64_t stride) const {
    const int64_t part = length() / 4;
    for (int64_t first = 0; first < part; first += stride) {
      const Complex once = roots_[first];
      const Complex twice = roots_[2 * first];
      const Complex thrice = roots_[3 * first];
      for (int64_t i = 0; i < stride; ++i) {
        const Complex* in = from + first + i;
        Complex* out = to + 4 * first + i;
        const Complex even_sum = in[0] + in[2 * part];
        const Complex even_gap = in[0] - in[2 * part];
        const Complex odd_sum = in[part] + in[3 * part];
        const Complex odd_gap = in[part] - in[3 * part];
        const Complex turned(odd_gap.imag(), -odd_gap.real());
        out[0] = even_sum + odd_sum;
        out[stride] = times(even_gap + turned, once);
        out[2 * stride] = times(even_sum - odd_sum, twice);
        out[3 * stride] = times(even_gap - turned, thrice);
      }
    }
  }

  void pass(const Complex* from, Complex* to, int64_t stride, int64_t radix) const {
    const int64_t part = length() / radix;
    for (int64_t bin = 0; bin < radix; ++bin) {
      std::array<Complex, kLargestRadix> factors;
      for (int64_t j = 0; j < radix; ++j) factors[j] = roots_[j * bin % radix * part];
      for (int64_t first = 0; first < part; first += stride) {
        for (int64_t i = 0; i < stride; ++i) {
          const Complex* in = from + first + i;
          Complex sum = in[0];
          for (int64_t j = 1; j < radix; ++j) sum += times(in[j * part], factors[j]);
          to[radix * first + bin * stride + i] = times(sum, roots_[bin * first]);
        }
      }
    }
  }

  Ints radices_;
  std::vector<Complex> roots_;
};

/// The forward transform. An awkward length becomes a convolution with a chirp, after Bluestein.
class Transform {
 public:
  explicit Transform(int64_t length)
      : smooth_(radices_of(length)
                    ? length
                    : static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1))) {
    if (room() == length) return;
    std::vector<Complex> arrays(2 * room());
    Complex* data = arrays.data();
    Complex* spare = data + room();
    // The square of `i` is kept small, so that the angle stays exact.
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
      chirp_.push_back(root(square, 2 * length));
      data[i] = data[(room() - i) % room()] = std::conj(chirp_[i]) / static_cast<double>(room());
    }
    smooth_.run(data, spare);
    filter_.assign(data, data + room());
  }

  /// The elements that each of the two arrays must have.
  int64_t room() const { return smooth_.length(); }

  const Complex* run(Complex* data, Complex* spare) const {
    if (chirp_.empty()) {
      smooth_.run(data, spare);
      return data;
    }
    const int64_t length = std::ssize(chirp_);
    for (int64_t i = 0; i < length; ++i) data[i] = times(data[i], chirp_[i]);
    std::fill(data + length, data + room(), Complex());
    smooth_.run(data, spare);
    for (int64_t i = 0; i < room(); ++i) data[i] = std::conj(times(data[i], filter_[i]));
    smooth_.run(data, spare);
    for (int64_t i = 0; i < length; ++i) data[i] = times(std::conj(data[i]), chirp_[i]);
    return data;
  }

 private:
  SmoothTransform smooth_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

template <class T>
Action transform_rows(const RoutineTask& task, Preparation& preparation) {
  const Operand in = Operand::of(task.operands[0], preparation.sizes);
  const Operand out = Operand::of(task.out, preparation.sizes);
  const int64_t length = out.shape.end()[-2];
  const int threads = threads_for(16 * out.elements(), preparation);
  // The inverse is the forward transform between two conjugations.
  const bool inverse = std::get<op::Fft>(task.operation).inverse;
  const double sign = inverse ? -1 : 1;
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  const auto transform = std::make_shared<const Transform>(length);
  preparation.need_local(2 * transform->room() * sizeof(Complex));
  return [=](const Machine& machine) {
    split_work(threads, out.elements() / 2 / length, [&](int thread, int64_t first, int64_t end) {
      auto* const data = reinterpret_cast<Complex*>(machine.local[thread]);
      for (int64_t row = first; row < end; ++row) {
        const T* from = in.address<const T>(machine) + 2 * row * length;
        T* to = out.address<T>(machine) + 2 * row * length;
        for (int64_t i = 0; i < length; ++i) {
          data[i] = {Computed<T>(from[2 * i]), sign * Computed<T>(from[2 * i + 1])};
        }
        const Complex* result = transform->run(data, data + transform->room());
        for (int64_t i = 0; i < length; ++i) {
          to[2 * i] = T(scale * result[i].real());
          to[2 * i + 1] = T(scale * sign * result[i].imag());
        }
      }
    });
  };
}

}  // namespace

std::unique_ptr<CompiledTask> compile_fft(const RoutineTask& task) {
  return one_step(task, "tenon", [](const RoutineTask& fft, Preparation& preparation) -> Step {
    return {with_float_type(fft.out.dtype,
                            [&]<class T>(T) { return transform_rows<T>(fft, preparation); })};
  });
}

}  // namespace tenon::cpu
