tensorwire_library(tensorwire_engine
  SOURCES engine/engine.cc engine/execution.cc engine/executor.cc engine/host_pool.cc engine/job.cc
          engine/kernel_cache.cc engine/program_cache.cc engine/tensor_locks.cc
          engine/tensor_store.cc engine/wait_queue.cc
  LIBRARIES tensorwire_plan)

tensorwire_library(tensorwire_rpc
  SOURCES rpc/drivers.cc rpc/health_service.cc rpc/invocation.cc rpc/resident_service.cc
          rpc/server.cc rpc/tensor_service.cc
  LIBRARIES tensorwire_engine
  PRIVATE tensorwire_wire tensorwire_proto_service tensorwire_proto_health_service
          gRPC::grpc++_reflection spdlog::spdlog)

tensorwire_program(tensorwire-server
  SOURCES config.cc main.cc
  LIBRARIES tensorwire_rpc tensorwire_cpu tensorwire_cuda CLI11::CLI11 spdlog::spdlog)
