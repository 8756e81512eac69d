tensorwire_library(tensorwire_client
  SOURCES src/balancer.cc src/chunking.cc src/client.cc src/connection.cc src/credentials.cc
          src/destinations.cc src/detour.cc src/directory.cc src/endpoint.cc src/evaluate.cc
          src/exchange.cc src/grpc_connection.cc src/grpc_stream.cc src/grpc_wording.cc
          src/lanes.cc src/leases.cc src/listing.cc src/messages.cc src/overlap.cc src/packing.cc
          src/refusal.cc src/remote_tensor.cc src/replica.cc src/replicas.cc
          src/resident_messages.cc src/routed_stream.cc src/scope.cc src/transfer.cc
          src/transport.cc src/wish.cc
  LIBRARIES tensorwire_core
  PRIVATE tensorwire_access tensorwire_wire)
target_include_directories(tensorwire_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_library(tensorwire::client ALIAS tensorwire_client)

if(TENSORWIRE_SERVER)
  add_subdirectory(cli)
  add_subdirectory(load)
endif()
