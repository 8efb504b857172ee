# Everything that building, testing and linting Tenon needs, apart from the optional CUDA toolkit.
name: tenon
channels:
  - conda-forge
dependencies:
  # Toolchain
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - ccache
  - patchelf
  # Libraries
  - libonnx=1.22
  - libprotobuf
  - onednn=3.13*=*omp*
  - libhwy
  - cli11
  - nlohmann_json
  - fmt
  - xxhash
  - libzip
  - libjpeg-turbo
  - libpng
  - onnxruntime-cpp=1.24.2=*cpu  # for its headers
  - python=3.11
  - nanobind
  # Tests. A build for pip takes only what comes before this line.
  - gtest
  - numpy
  - pytest
  - pytest-xdist
  - onnx
  - onnxruntime=*=*cpu*
  - pillow
  # Linters
  - clang-tools=22
  - clang-22
  - llvm-tools-22  # names the frames in sanitizers' reports
  - ruff
  - mypy
  - biome=2
  # Tests, from PyPI because conda-forge has none, or none that suits the libraries above.
  - pip
  - pip:
      - polygraphy==0.49.26
      - ray[serve,data]==2.61.0
      - tritonclient[http]==2.76.0
