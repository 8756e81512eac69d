// All that a thread did before it started a gRPC operation happens before the operation's tag comes
// out of the completion queue. ThreadSanitizer cannot see that through an uninstrumented gRPC, and
// would report the server's own code. These stand in front of gRPC's functions, and tell it.

#include <dlfcn.h>

#include <grpc/grpc.h>

// NOLINTBEGIN(bugprone-reserved-identifier): ThreadSanitizer's interface.
extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier)

// Every operation and alarm begins here, on the thread that starts it.
bool grpc_cq_begin_op(grpc_completion_queue* queue, void* tag) {
  static const auto real = reinterpret_cast<decltype(&grpc_cq_begin_op)>(
      dlsym(RTLD_NEXT, "_Z16grpc_cq_begin_opP21grpc_completion_queuePv"));
  __tsan_release(tag);
  return real(queue, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static const auto real = reinterpret_cast<decltype(&grpc_completion_queue_next)>(
      dlsym(RTLD_NEXT, "grpc_completion_queue_next"));
  const grpc_event event = real(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}
