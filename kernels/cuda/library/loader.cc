#include "kernels/cuda/library/loader.h"

#include <cublas_v2.h>
#include <cufft.h>
#include <cusolver_common.h>
#include <dlfcn.h>

#include <array>
#include <string>

#include "kernels/cuda/toolkit.h"

namespace tensorwire::cuda {
namespace {

struct LibraryFile {
  std::string FileName() const { return absl::StrFormat("lib%s.so.%d", stem, version); }

  const char* name;
  const char* stem;
  int version;
};

// By Library.
constexpr auto kLibraryFiles = std::to_array<LibraryFile>({
    {"cuBLAS", "cublas", CUBLAS_VER_MAJOR},
    {"cuSOLVER", "cusolver", CUSOLVER_VER_MAJOR},
    {"cuFFT", "cufft", CUFFT_VER_MAJOR},
});

const LibraryFile& FileOf(Library library) {
  return kLibraryFiles[static_cast<std::size_t>(library)];
}

}  // namespace

absl::StatusOr<SharedLibrary> SharedLibrary::Open(Library library) {
  const LibraryFile& file = FileOf(library);
  const std::string name = file.FileName();
  const std::string path = FindToolkitLibrary(name).value_or(name);
  if (void* handle = dlopen(path.c_str(), RTLD_NOW)) return SharedLibrary(library, handle);
  return absl::UnimplementedError(absl::StrFormat(
      "this needs %s, which the server cannot load (%s); install it there from the CUDA %d Toolkit "
      "(NVIDIA's package is lib%s-%d-*), or add its folder to LD_LIBRARY_PATH",
      file.name, dlerror(), TENSORWIRE_CUDA_MAJOR, file.stem, TENSORWIRE_CUDA_MAJOR));
}

void* SharedLibrary::FindSymbol(const char* name) {
  void* const symbol = dlsym(handle_, name);
  if (symbol == nullptr) {
    status_.Update(absl::UnimplementedError(absl::StrFormat(
        "the server's %s lacks %s; install a newer one", FileOf(library_).name, name)));
  }
  return symbol;
}

std::vector<Backend::LibraryInfo> FindLibraries() {
  std::vector<Backend::LibraryInfo> libraries;
  libraries.reserve(kLibraryFiles.size());
  for (const LibraryFile& file : kLibraryFiles) {
    libraries.push_back({file.name, FindToolkitLibrary(file.FileName()).has_value()});
  }
  return libraries;
}

}  // namespace tensorwire::cuda
