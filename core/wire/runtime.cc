#include "core/wire/runtime.h"

#include <mutex>

#include <grpc/grpc.h>

namespace tensorwire::wire {

void KeepGrpcRunning() {
  static std::once_flag started;
  std::call_once(started, grpc_init);
}

}  // namespace tensorwire::wire
