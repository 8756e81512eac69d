# tensorwire_protos(target ROOT dir FILES a.proto... [SERVICES]) compiles the files' messages or,
# with SERVICES, their gRPC services. The generated files go in the build's proto/, whoever calls it.
function(tensorwire_protos target)
  cmake_parse_arguments(ARG "SERVICES" "ROOT" "FILES;LIBRARIES" ${ARGN})
  set(out ${PROJECT_BINARY_DIR}/proto)
  if(ARG_SERVICES)
    set(suffix grpc.pb)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(suffix pb)
    set(flags --cpp_out=${out})
  endif()
  list(TRANSFORM ARG_FILES REPLACE "(.+)\\.proto$" "${out}/\\1.${suffix}.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARG_FILES REPLACE "(.+)\\.proto$" "${out}/\\1.${suffix}.h" OUTPUT_VARIABLE headers)
  list(TRANSFORM ARG_FILES PREPEND ${ARG_ROOT}/)
  add_custom_command(OUTPUT ${sources} ${headers}
                     COMMAND protobuf::protoc -I${ARG_ROOT} ${flags} ${ARG_FILES}
                     DEPENDS ${ARG_FILES} VERBATIM)
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF) # Generated files reuse names.
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf ${ARG_LIBRARIES})
endfunction()

tensorwire_protos(tensorwire_proto ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  FILES tensorwire/v1/tensor.proto tensorwire/v1/service.proto)

if(NOT TENSORWIRE_SERVER)
  return()
endif()

# The rest is for the server and the tests. The client library needs none of it, and so cannot clash
# with a program that links its own copy of the health protocol.
tensorwire_protos(tensorwire_proto_service SERVICES ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  FILES tensorwire/v1/service.proto LIBRARIES tensorwire_proto gRPC::grpc++)
tensorwire_protos(tensorwire_proto_health ROOT ${GRPC_PROTO_DIR} FILES grpc/health/v1/health.proto)
tensorwire_protos(tensorwire_proto_reflection ROOT ${GRPC_PROTO_DIR}
  FILES grpc/reflection/v1/reflection.proto grpc/reflection/v1alpha/reflection.proto)
tensorwire_protos(tensorwire_proto_health_service SERVICES ROOT ${GRPC_PROTO_DIR}
  FILES grpc/health/v1/health.proto LIBRARIES tensorwire_proto_health gRPC::grpc++)
