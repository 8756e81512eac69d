tensorwire_library(tensorwire_engine
  SOURCES engine/engine.cc engine/execution.cc engine/executor.cc engine/job.cc engine/kernel_cache.cc
          engine/program_cache.cc engine/replays.cc engine/time_slicer.cc engine/transfers.cc engine/warm_up.cc
          engine/memory/allocator.cc engine/memory/budget.cc engine/memory/host_pool.cc
          engine/memory/receive_budget.cc
          engine/queues/wait_queue.cc
          engine/resident/donation.cc engine/resident/handle.cc engine/resident/tensor_locks.cc
          engine/resident/tensor_store.cc
          engine/sequences/sequence_store.cc
  LIBRARIES absl::flat_hash_map tensorwire_lang tensorwire_run
  PRIVATE OpenSSL::Crypto)

tensorwire_library(tensorwire_log SOURCES log.cc PRIVATE absl::str_format absl::strings spdlog::spdlog)

tensorwire_protos(tensorwire_proto_inference ROOT ${PROJECT_SOURCE_DIR}/proto FILES inference/inference.proto)

tensorwire_library(tensorwire_rpc
  SOURCES rpc/library_logs.cc rpc/server.cc
          rpc/auth/callers.cc rpc/auth/client_authorities.cc rpc/auth/tls.cc rpc/auth/tokens.cc
          rpc/calls/call.cc rpc/calls/drivers.cc rpc/calls/watchdog.cc
          rpc/inference/datatypes.cc rpc/inference/models.cc rpc/inference/service.cc
          rpc/inference/translate.cc
          rpc/network/connections.cc rpc/network/drain.cc rpc/network/listener.cc
          rpc/services/evaluation.cc rpc/services/handles.cc rpc/services/health_service.cc
          rpc/services/invocation.cc rpc/services/reflection_service.cc rpc/services/resident_service.cc
          rpc/services/sequence_service.cc rpc/services/server_info.cc rpc/services/tensor_service.cc
  LIBRARIES tensorwire_engine
  PRIVATE tensorwire_log tensorwire_wire tensorwire_proto_health tensorwire_proto_reflection
          tensorwire_proto_inference tensorwire_access tensorwire_plan_printer absl::flat_hash_set
          OpenSSL::Crypto
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize> $<TARGET_NAME_IF_EXISTS:absl::log_globals>
          $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)

tensorwire_library(tensorwire_serve
  SOURCES config.cc monitor/http_server.cc monitor/metrics.cc serve.cc start_engine.cc
  LIBRARIES tensorwire_log tensorwire_rpc
  PRIVATE CLI11::CLI11 PkgConfig::microhttpd prometheus-cpp::core)

tensorwire_program(tensorwire-server SOURCES main.cc LIBRARIES tensorwire_serve tensorwire_cpu tensorwire_cuda)

# Under overload, glibc's allocator keeps three times what gRPC has in use. Sanitizers bring their own.
if(NOT TENSORWIRE_SANITIZE)
  find_library(TCMALLOC_LIBRARY tcmalloc_minimal REQUIRED)
  target_link_libraries(tensorwire-server PRIVATE ${TCMALLOC_LIBRARY})
endif()
