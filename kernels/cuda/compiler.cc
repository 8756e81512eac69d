#include "kernels/cuda/compiler.h"

#include <dlfcn.h>

#include <array>

#include <absl/cleanup/cleanup.h>
#include <nvrtc.h>

#include "core/status.h"
#include "kernels/cuda/embedded.h"

namespace tensorwire::cuda {
namespace {

// Libraries stay loaded for good: NVRTC keeps state that unloading does not clean up.
void* OpenNvrtc() {
  const std::string name = absl::StrFormat("libnvrtc.so.%d", TENSORWIRE_CUDA_MAJOR);
  if (void* library = dlopen(name.c_str(), RTLD_NOW)) return library;
  for (const char* directory : {TENSORWIRE_CUDA_LIBRARY_DIR, "/usr/local/cuda/lib64"}) {
    void* library = dlopen(absl::StrFormat("%s/%s", directory, name).c_str(), RTLD_NOW);
    if (library == nullptr) continue;
    // NVRTC asks for its companion by name alone, which finds a copy that is already loaded.
    int major = 0;
    int minor = 0;
    const auto version = reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(library, "nvrtcVersion"));
    if (version != nullptr && version(&major, &minor) == NVRTC_SUCCESS) {
      dlopen(absl::StrFormat("%s/libnvrtc-builtins.so.%d.%d", directory, major, minor).c_str(),
             RTLD_NOW);
    }
    return library;
  }
  return nullptr;
}

}  // namespace

struct Compiler::Api {
  template <class Function>
  Function* Find(const char* name) {
    void* symbol = dlsym(library, name);
    if (symbol == nullptr) missing = name;
    return reinterpret_cast<Function*>(symbol);
  }

  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return absl::InternalError(absl::StrFormat("NVRTC failed: %s", error_string(result)));
  }

  void* library;
  const char* missing = nullptr;
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is being declared.
#define TW_NVRTC(member, function) \
  decltype(&(function)) member = Find<decltype(function)>(#function)
  // NOLINTEND(bugprone-macro-parentheses)
  TW_NVRTC(error_string, nvrtcGetErrorString);
  TW_NVRTC(create, nvrtcCreateProgram);
  TW_NVRTC(destroy, nvrtcDestroyProgram);
  TW_NVRTC(compile, nvrtcCompileProgram);
  TW_NVRTC(log_size, nvrtcGetProgramLogSize);
  TW_NVRTC(log, nvrtcGetProgramLog);
  TW_NVRTC(cubin_size, nvrtcGetCUBINSize);
  TW_NVRTC(cubin, nvrtcGetCUBIN);
#undef TW_NVRTC
};

absl::StatusOr<Compiler> Compiler::Load() {
  void* library = OpenNvrtc();
  if (library == nullptr) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "cannot load libnvrtc.so.%d; install the CUDA Toolkit's NVRTC, or add its folder to "
        "LD_LIBRARY_PATH",
        TENSORWIRE_CUDA_MAJOR));
  }
  auto api = std::make_shared<const Api>(Api{library});
  if (api->missing != nullptr) {
    return absl::FailedPreconditionError(absl::StrFormat("NVRTC lacks %s", api->missing));
  }
  return Compiler(std::move(api));
}

absl::StatusOr<std::vector<char>> Compiler::Compile(const std::string& source,
                                                    int architecture) const {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const EmbeddedFile& header : DeviceHeaders()) {
    paths.push_back(header.path);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  TW_RETURN_IF_ERROR(
      api_->Check(api_->create(&program, source.c_str(), "stage.cu", static_cast<int>(paths.size()),
                               texts.data(), paths.data())));
  const absl::Cleanup destroy = [&] { api_->destroy(&program); };

  const std::string target = absl::StrFormat("--gpu-architecture=sm_%d", architecture);
  // Contracting a product and a sum would change results; --minimal only shortens the compile.
  const std::array options = {target.c_str(), "--std=c++20", "--fmad=false", "--minimal",
                              "--device-as-default-execution-space"};
  const absl::Status compiled =
      api_->Check(api_->compile(program, static_cast<int>(options.size()), options.data()));
  std::size_t size = 0;
  if (!compiled.ok()) {
    TW_RETURN_IF_ERROR(api_->Check(api_->log_size(program, &size)));
    std::string log(size, '\0');
    TW_RETURN_IF_ERROR(api_->Check(api_->log(program, log.data())));
    return absl::InternalError(absl::StrFormat("%s\n%.2000s", compiled.message(), log.c_str()));
  }
  TW_RETURN_IF_ERROR(api_->Check(api_->cubin_size(program, &size)));
  std::vector<char> cubin(size);
  TW_RETURN_IF_ERROR(api_->Check(api_->cubin(program, cubin.data())));
  return cubin;
}

}  // namespace tensorwire::cuda
