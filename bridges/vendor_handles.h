// cuBLAS and cuDNN handles for a hosted library. They are made by the very cuBLAS and cuDNN that it
// links against, so their versions fit, and a library that uses neither pays for neither.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace bridges {

class CudaHandle {
 public:
  /// `library` is from dlopen, and stays loaded. The functions are `prefix` + "Create" + `suffix`
  /// and so on.
  CudaHandle(void* library, std::string prefix, std::string suffix)
      : library_(library), prefix_(std::move(prefix)), suffix_(std::move(suffix)) {}
  CudaHandle(const CudaHandle&) = delete;
  CudaHandle& operator=(const CudaHandle&) = delete;
  ~CudaHandle() {
    if (handle_ != nullptr) function<void*>("Destroy")(handle_);
  }

  /// Made on first use, on the current device. Null if the library does not link against its maker.
  void* get() {
    if (handle_ != nullptr) return handle_;
    if (const auto create = function<void**>("Create")) {
      check(create(&handle_), "Create");
      bind();
    }
    return handle_;
  }

  void set_stream(void* stream) {
    if (stream == stream_) return;
    stream_ = stream;
    if (handle_ != nullptr) bind();
  }

 private:
  template <class... Arguments>
  auto function(const char* verb) const -> int (*)(Arguments...) {
    return reinterpret_cast<int (*)(Arguments...)>(
        ::dlsym(library_, (prefix_ + verb + suffix_).c_str()));
  }

  void bind() const { check(function<void*, void*>("SetStream")(handle_, stream_), "SetStream"); }

  void check(int status, const char* verb) const {
    if (status == 0) return;
    throw std::runtime_error(prefix_ + verb + " fails with status " + std::to_string(status));
  }

  void* library_;
  std::string prefix_;
  std::string suffix_;
  void* handle_ = nullptr;
  void* stream_ = nullptr;
};

struct CudaHandles {
  explicit CudaHandles(void* library)
      : cublas(library, "cublas", "_v2"), cudnn(library, "cudnn", "") {}

  void set_stream(void* stream) {
    cublas.set_stream(stream);
    cudnn.set_stream(stream);
  }

  CudaHandle cublas;
  CudaHandle cudnn;
};

}  // namespace bridges
