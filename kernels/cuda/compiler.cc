#include "kernels/cuda/compiler.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <limits>
#include <string_view>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <nvrtc.h>

#include "core/status.h"
#include "kernels/cuda/embedded.h"
#include "kernels/cuda/toolkit.h"

namespace tensorwire::cuda {
namespace {

// Libraries stay loaded for good: NVRTC keeps state that unloading does not clean up.
void* OpenNvrtc() {
  const std::string name = absl::StrFormat("libnvrtc.so.%d", TENSORWIRE_CUDA_MAJOR);
  const std::filesystem::path path = FindToolkitLibrary(name).value_or(name);
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) return nullptr;
  // NVRTC asks for its companion by name alone, which finds a copy that is already loaded.
  int major = 0;
  int minor = 0;
  const auto version = reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(library, "nvrtcVersion"));
  if (version != nullptr && version(&major, &minor) == NVRTC_SUCCESS) {
    const std::string companion = absl::StrFormat("libnvrtc-builtins.so.%d.%d", major, minor);
    dlopen((path.parent_path() / companion).c_str(), RTLD_NOW);
  }
  return library;
}

std::vector<std::string> OptionsFor(Target target) {
  // Contracting a product and a sum would change results; --minimal only shortens the compile.
  return {absl::StrFormat("--gpu-architecture=%s_%d", target.is_ptx ? "compute" : "sm",
                          target.capability),
          "--std=c++20", "--fmad=false", "--minimal", "--device-as-default-execution-space"};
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
  TW_NVRTC(ptx_size, nvrtcGetPTXSize);
  TW_NVRTC(ptx, nvrtcGetPTX);
  TW_NVRTC(capability_count, nvrtcGetNumSupportedArchs);
  TW_NVRTC(capabilities, nvrtcGetSupportedArchs);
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

absl::StatusOr<Target> Compiler::TargetFor(int capability) const {
  int count = 0;
  TW_RETURN_IF_ERROR(api_->Check(api_->capability_count(&count)));
  std::vector<int> known(count);  // In ascending order.
  TW_RETURN_IF_ERROR(api_->Check(api_->capabilities(known.data())));
  const auto newer = std::ranges::upper_bound(known, capability);
  if (newer == known.begin()) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the GPU is sm_%d, and the NVRTC of CUDA %d compiles for sm_%d and later; build with an "
        "older CUDA Toolkit",
        capability, TENSORWIRE_CUDA_MAJOR, known.at(0)));
  }
  const int nearest = *std::prev(newer);
  return Target{nearest, nearest != capability};
}

absl::StatusOr<std::vector<char>> Compiler::Compile(const std::string& source,
                                                    Target target) const {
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

  const std::vector<std::string> words = OptionsFor(target);
  std::vector<const char*> options;
  options.reserve(words.size());
  for (const std::string& word : words) options.push_back(word.c_str());
  const absl::Status compiled =
      api_->Check(api_->compile(program, static_cast<int>(options.size()), options.data()));
  std::size_t size = 0;
  if (!compiled.ok()) {
    TW_RETURN_IF_ERROR(api_->Check(api_->log_size(program, &size)));
    std::string log(size, '\0');
    TW_RETURN_IF_ERROR(api_->Check(api_->log(program, log.data())));
    return absl::InternalError(absl::StrFormat("%s\n%.2000s", compiled.message(), log.c_str()));
  }
  TW_RETURN_IF_ERROR(
      api_->Check((target.is_ptx ? api_->ptx_size : api_->cubin_size)(program, &size)));
  std::vector<char> code(size);
  TW_RETURN_IF_ERROR(api_->Check((target.is_ptx ? api_->ptx : api_->cubin)(program, code.data())));
  return code;
}

// nvrtcVersion leaves out the patch level, which the comment at the top of any PTX has.
absl::StatusOr<std::string> Compiler::Version() const {
  TW_ASSIGN_OR_RETURN(const Target newest, TargetFor(std::numeric_limits<int>::max()));
  TW_ASSIGN_OR_RETURN(const std::vector<char> ptx, Compile("__global__ void Idle() {}", newest));
  const std::string_view text(ptx.data(), ptx.size());
  return std::string(text.substr(0, text.find(".version")));
}

absl::StatusOr<CachingCompiler> CachingCompiler::Create(
    Compiler compiler, const std::optional<DiskCache::Options>& options) {
  CachingCompiler caching(std::move(compiler));
  if (!options) return caching;
  TW_ASSIGN_OR_RETURN(const std::string version, caching.compiler_.Version());
  std::vector<std::string_view> parts = {version};
  for (const EmbeddedFile& header : DeviceHeaders()) {
    parts.insert(parts.end(), {header.path, header.text});
  }
  caching.toolchain_ = DigestOf(parts);
  caching.cache_ = std::make_unique<DiskCache>(*options);
  return caching;
}

absl::StatusOr<CachingCompiler::Code> CachingCompiler::Compile(const std::string& source,
                                                               Target target) const {
  const std::vector<std::string> options = OptionsFor(target);
  std::vector<std::string_view> parts = {toolchain_, source};
  parts.insert(parts.end(), options.begin(), options.end());
  const std::string key = DigestOf(parts);
  if (auto found = cache_ ? cache_->Find(key) : std::nullopt) return Code{*std::move(found), true};
  TW_ASSIGN_OR_RETURN(std::vector<char> code, compiler_.Compile(source, target));
  if (cache_) cache_->Store(key, code);
  return Code{std::move(code)};
}

}  // namespace tensorwire::cuda
