#include "io/images.h"

#include <png.h>
#include <turbojpeg.h>

#include "base/error.h"
#include "base/extension.h"
#include "base/file.h"
#include "base/foreign_files.h"

namespace tenon {
namespace {

constexpr std::string_view kJpegMagic = "\xff\xd8\xff";
constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";
/// A header can claim any size, whatever follows it.
constexpr int64_t kMostPixels = int64_t{1} << 28;

Tensor pixels_for(int64_t height, int64_t width, int64_t channels) {
  if (height < 1 || width < 1 || height * width > kMostPixels) {
    fail("it claims {} by {} pixels", width, height);
  }
  return {DType::U8, {height, width, channels}};
}

Tensor first_three(const Tensor& pixels) {
  const int64_t width = pixels.shape()[1];
  return pixels.strided({pixels.shape()[0], width, 3}, {4 * width, 4, 1});
}

Tensor decode_jpeg(std::string_view file) {
  const std::unique_ptr<void, void (*)(void*)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  void* const decoder = owner.get();
  if (decoder == nullptr) throw std::bad_alloc();
  const auto check = [&](int status) {
    if (status == 0) return;
    const std::string_view message = tj3GetErrorStr(decoder);
    // Cameras write much that draws a warning and harms no pixel.
    const bool is_cut_short = message.find("remature end") != std::string_view::npos;
    if (tj3GetErrorCode(decoder) == TJERR_FATAL || is_cut_short) fail("{}", message);
  };
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  check(tj3DecompressHeader(decoder, bytes, file.size()));
  const int space = tj3Get(decoder, TJPARAM_COLORSPACE);
  const bool is_ink = space == TJCS_CMYK || space == TJCS_YCCK;
  Tensor pixels = pixels_for(tj3Get(decoder, TJPARAM_JPEGHEIGHT),
                             tj3Get(decoder, TJPARAM_JPEGWIDTH), is_ink ? 4 : 3);
  const std::span<uint8_t> values = pixels.mutable_elements<uint8_t>();
  check(
      tj3Decompress8(decoder, bytes, file.size(), values.data(), 0, is_ink ? TJPF_CMYK : TJPF_RGB));
  if (!is_ink) return pixels;
  // Files hold each ink inverted, so a colour is the product of its ink and the black one.
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % 4 != 3) values[i] = static_cast<uint8_t>((values[i] * values[i | 3] + 127) / 255);
  }
  return first_three(pixels);
}

Tensor decode_png(std::string_view file) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> owner(&image, png_image_free);
  const auto check = [&](int succeeded) {
    if (succeeded == 0) fail("{}", static_cast<const char*>(image.message));
  };
  check(png_image_begin_read_from_memory(&image, file.data(), file.size()));
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Tensor pixels = pixels_for(image.height, image.width, 4);
  check(png_image_finish_read(&image, nullptr, pixels.mutable_data(), 0, nullptr));
  return first_three(pixels);
}

}  // namespace

bool is_image_file(const std::string& path) {
  const bool is_named_so =
      has_extension(path, ".jpg") || has_extension(path, ".jpeg") || has_extension(path, ".png");
  const MappedFile file = is_named_so ? map_data(path, "image") : MappedFile(path, "file");
  return file.contents().starts_with(kJpegMagic) || file.contents().starts_with(kPngMagic);
}

Tensor decode_image(const std::string& path) {
  const MappedFile file(path, "image");
  const std::string_view bytes = file.contents();
  try {
    return bytes.starts_with(kPngMagic) ? decode_png(bytes) : decode_jpeg(bytes);
  } catch (const Error& error) {
    throw Error(text("cannot decode the image \"{}\": {}", path, error.what()),
                "remove it, or replace it with a whole copy");
  }
}

}  // namespace tenon
