#include "core/memory.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <absl/strings/ascii.h>
#include <absl/synchronization/mutex.h>

#include "core/status.h"

namespace tensorwire {
namespace {

std::size_t PhysicalMemory() {
  static const auto bytes =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return bytes;
}

}  // namespace

std::byte* AllocateAligned(std::size_t bytes) {
  // An overcommitting kernel would say yes, and kill the process later.
  if (bytes > PhysicalMemory()) return nullptr;
  constexpr std::size_t kHugePage = 2_MiB;
  const bool large = bytes >= 2 * kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, large ? kHugePage : kBufferAlignment,
                     std::max<std::size_t>(bytes, 1))) {
    return nullptr;
  }
  if (large) madvise(data, bytes, MADV_HUGEPAGE);  // Only advice: failing changes nothing.
  return static_cast<std::byte*>(data);
}

std::size_t UsableMemory() {
  std::size_t usable = PhysicalMemory();
  const auto heed = [&](const std::filesystem::path& file) {
    std::size_t limit = 0;
    if (std::ifstream(file) >> limit) usable = std::min(usable, limit);
  };
  heed("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  // Under cgroup v2, this process's group and each above it may have a limit.
  std::filesystem::path group = "/sys/fs/cgroup";
  heed(group / "memory.max");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const auto& name : std::filesystem::path(line.substr(4)))
      heed((group /= name) / "memory.max");
  }
  return usable;
}

std::size_t ProcessMemory(int pid, std::string_view field) {
  std::ifstream status(absl::StrFormat("/proc/%d/status", pid));
  const std::string label = absl::StrFormat("%s:", field);
  for (std::string word; status >> word && word != label;) {
  }
  std::size_t kib = 0;
  status >> kib;
  return kib * 1_KiB;
}

int UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

void TuneProcessForGrpc() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32_MiB);
  mallopt(M_TRIM_THRESHOLD, 1_GiB);
  mallopt(M_TOP_PAD, 64_MiB);
#endif
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

std::string FormatBytes(std::size_t bytes) {
  if (bytes < 1_KiB) return absl::StrFormat("%d byte%s", bytes, bytes == 1 ? "" : "s");
  constexpr std::string_view kPrefixes = "KMGTPE";
  double count = static_cast<double>(bytes) / 1024;
  std::size_t prefix = 0;
  for (; count >= 1024; ++prefix) count /= 1024;
  return absl::StrFormat("%.4g %ciB", count, kPrefixes[prefix]);
}

absl::StatusOr<std::size_t> ParseBytes(std::string_view text) {
  absl::Status error =
      InvalidArgument("%s is not a size; write it like 4096, 512MiB or 2G", Quote(text));
  std::string compact = absl::AsciiStrToLower(std::string(text));
  absl::StripAsciiWhitespace(&compact);
  double count = 0;
  const auto [rest, failure] =
      std::from_chars(compact.data(), compact.data() + compact.size(), count);
  if (failure != std::errc()) return error;

  std::string_view unit = rest;
  while (unit.starts_with(' ')) unit.remove_prefix(1);
  if (unit.ends_with('b')) unit.remove_suffix(1);
  if (!unit.empty()) {
    const std::size_t prefix = std::string_view("kmgt").find(unit[0]);
    const bool binary = unit.substr(1) == "i";
    if (prefix == std::string_view::npos || (unit.size() > 1 && !binary)) return error;
    count = std::round(count * std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(prefix + 1)));
  }
  const bool whole_and_in_range = count >= 0 && count < 0x1p63 && count == std::floor(count);
  if (!whole_and_in_range) return error;
  return static_cast<std::size_t>(count);
}

}  // namespace tensorwire
