# Sourced by ./dev: keeps one conda-forge environment in step with environment.yml.

environment=$(realpath -m "${TENON_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/tenon/env}")
product_only=

# What `./dev cuda` adds, for machines with no CUDA toolkit. CMake finds a toolkit by its nvcc.
cuda_packages=(cuda-version=13.0 cuda-nvcc-impl cuda-cudart-dev
  cuda-nvrtc-dev cuda-nvtx-dev libcublas-dev libcudnn-dev)

fail() {
  printf 'error: %s\n  %s\n' "$1" "$2" >&2
  exit 2
}

package_list() {
  sed "${product_only:+/# Tests/Q}" environment.yml
}

conda_packages() {
  package_list | sed -n '/^dependencies:/,/- pip:/ { /- pip:/d; s/^ *- *\([^ #]*\).*/\1/p }'
  [[ ! -e $environment.cuda ]] || printf '%s\n' "${cuda_packages[@]}"
}

pypi_packages() {
  package_list | sed -n '/- pip:/,$ { /- pip:/d; s/^ *- *\([^ #]*\).*/\1/p }'
}

wanted_packages() {
  conda_packages
  pypi_packages
}

# For machines with no conda client: conda's own library, installed into a throwaway folder.
install_with_rattler() (
  command -v python3 >/dev/null ||
    fail "found none of micromamba, mamba, conda and python3" "install any one of them"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  python=python3
  if ! python3 -m pip --version &>/dev/null; then
    python3 -m venv "$scratch/venv" &>/dev/null ||
      fail "python3 has neither pip nor venv" "install one of them, or micromamba"
    python=$scratch/venv/bin/python
  fi
  "$python" -m pip install --quiet --only-binary :all: --target "$scratch/site" py-rattler
  PYTHONPATH=$scratch/site "$python" scripts/install_with_rattler.py "$environment" "$@"
)

install_packages() {
  local client verb=create
  [[ ! -d $environment/conda-meta ]] || verb=install
  for client in micromamba mamba conda; do
    if command -v $client >/dev/null; then
      $client $verb --yes --quiet --prefix "$environment" \
        --override-channels --channel conda-forge "$@"
      return
    fi
  done
  install_with_rattler "$@"
}

# The stamp lists what a finished install was asked for. The marker exists only while an install
# is under way, so finding one means that the folder is ours and cannot be trusted.
update_environment() {
  local stamp=$environment/.tenon-packages marker=$environment.installing packages
  if [[ -e $marker ]]; then
    echo "The last install was interrupted; starting it again." >&2
    rm -rf "$environment"
  elif wanted_packages | cmp -s - "$stamp"; then
    return
  elif [[ ! -e $stamp && -n $(ls -A "$environment" 2>/dev/null) ]]; then
    fail "$environment holds files that ./dev did not install" "point TENON_ENV at a new folder"
  fi
  echo "Installing the compiler, libraries and tools into $environment ..." >&2
  touch "$marker"
  mapfile -t packages < <(conda_packages)
  install_packages "${packages[@]}" >&2
  pypi_packages | xargs -r "$environment/bin/python" -m pip install --quiet \
    --root-user-action=ignore >&2
  wanted_packages >"$stamp"
  rm "$marker"
}

request_cuda() {
  mkdir -p "$(dirname "$environment")"
  touch "$environment.cuda"
}

# A build for pip needs no tools for tests or lint. Unless they are there already, it gets a smaller
# environment of its own, and with that CUDA's libraries if there is a GPU but no toolkit.
spare_tools() {
  if ! wanted_packages | cmp -s - "$environment/.tenon-packages"; then
    environment+=-product product_only=yes
  fi
  if [[ ${TENON_CUDA:-} == ON || -e /dev/nvidiactl ]] && ! command -v nvcc >/dev/null; then
    request_cuda
  fi
}

enter_environment() {
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    fail "./dev supports x86-64 Linux, and this is $(uname -sm)" "use an x86-64 Linux machine"
  mkdir -p "$(dirname "$environment")"
  {
    flock 9
    update_environment
  } 9>"$environment.lock"
  export PATH=$environment/bin:$PATH PYTHONNOUSERSITE=1
  unset PYTHONPATH PYTHONHOME
}
