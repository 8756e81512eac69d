# Compiled in every build, since that is where clang-tidy finds it.
tensorwire_library(tensorwire_queue_order SOURCES queue_order.cc PRIVATE gRPC::grpc)

if(TENSORWIRE_SANITIZE STREQUAL "thread")
  target_link_libraries(tensorwire-server PRIVATE
    $<LINK_LIBRARY:WHOLE_ARCHIVE,tensorwire_queue_order>)
endif()
