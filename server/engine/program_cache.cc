#include "server/engine/program_cache.h"

#include <string>
#include <utility>

#include <absl/strings/str_cat.h>

#include "core/status.h"
#include "kernels/lang/build_program.h"

namespace tensorwire::engine {
namespace {

// Each string goes with its length, so that no text or name can pass for another source's key.
std::string KeyOf(const lang::Source& source) {
  std::string key = absl::StrCat(source.text.size(), ":", source.text);
  for (const ir::Parameter& parameter : source.parameters) {
    absl::StrAppend(&key, parameter.is_number ? "n" : "t", static_cast<int>(parameter.dtype), ":",
                    parameter.name.size(), ":", parameter.name);
  }
  for (const std::optional<DType>& dtype : source.output_dtypes) {
    absl::StrAppend(&key, "o", dtype ? static_cast<int>(*dtype) : 0);
  }
  return key;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ir::Program>> ProgramCache::Get(const lang::Source& source) {
  std::string key = KeyOf(source);
  MutexLock lock(mutex_);
  auto program = cache_.Find(key);
  lock.unlock();
  ++(program != nullptr ? hits_ : misses_);
  if (program != nullptr) return program;

  TW_ASSIGN_OR_RETURN(ir::Program checked, lang::BuildProgram(source));
  program = std::make_shared<const ir::Program>(std::move(checked));
  lock.lock();
  const auto displaced = cache_.Insert(std::move(key), program);
  lock.unlock();
  return program;
}

}  // namespace tensorwire::engine
