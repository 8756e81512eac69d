# Everything comes from the distribution; scripts/lib/packages.sh names the packages.

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED) # Debian ships no CMake package for it.
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(civetweb CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)

# 12.8 is the first runtime that loads NVRTC's output without linking the driver.
if(TENSORWIRE_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12.8 QUIET)
elseif(TENSORWIRE_CUDA)
  find_package(CUDAToolkit 12.8 REQUIRED)
endif()
if(CUDAToolkit_FOUND)
  message(NOTICE "tensorwire: building the CPU and CUDA backends (CUDA ${CUDAToolkit_VERSION})")
elseif(TENSORWIRE_CUDA)
  message(NOTICE "tensorwire: found no CUDA Toolkit 12.8 or later, so this build is CPU-only")
else()
  message(NOTICE "tensorwire: TENSORWIRE_CUDA is OFF, so this build is CPU-only")
endif()

if(TENSORWIRE_TESTS)
  find_package(GTest CONFIG REQUIRED)
  include(GoogleTest)
endif()
