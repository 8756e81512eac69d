tensorwire_library(tensorwire_engine
  SOURCES engine/allocator.cc engine/budget.cc engine/engine.cc engine/execution.cc engine/executor.cc
          engine/handle.cc engine/host_pool.cc engine/inbox.cc engine/job.cc engine/kernel_cache.cc
          engine/pacer.cc engine/program_cache.cc engine/tensor_locks.cc engine/tensor_store.cc
          engine/wait_queue.cc engine/transfers.cc engine/warm_up.cc
  LIBRARIES absl::flat_hash_map tensorwire_lang tensorwire_plan
  PRIVATE OpenSSL::Crypto)

tensorwire_library(tensorwire_log SOURCES log.cc PRIVATE absl::str_format absl::strings spdlog::spdlog)

tensorwire_protos(tensorwire_proto_inference ROOT ${PROJECT_SOURCE_DIR}/proto FILES inference/inference.proto)

tensorwire_library(tensorwire_rpc
  SOURCES rpc/call.cc rpc/callers.cc rpc/client_authorities.cc rpc/connections.cc rpc/listener.cc
          rpc/drain.cc rpc/drivers.cc rpc/evaluation.cc rpc/handles.cc rpc/health_service.cc
          rpc/invocation.cc rpc/library_logs.cc rpc/reflection_service.cc rpc/resident_service.cc
          rpc/server.cc rpc/server_info.cc rpc/tensor_service.cc rpc/tls.cc rpc/tokens.cc rpc/watchdog.cc
          rpc/inference/datatypes.cc rpc/inference/models.cc rpc/inference/service.cc
          rpc/inference/translate.cc
  LIBRARIES tensorwire_engine
  PRIVATE tensorwire_log tensorwire_wire tensorwire_proto_health tensorwire_proto_reflection
          tensorwire_proto_inference tensorwire_access absl::flat_hash_set OpenSSL::Crypto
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
