# Everything comes from the distribution; scripts/lib/packages.sh names the packages.

# These are the client library's, and tensorwireConfig.cmake.in has them too.
find_package(Threads REQUIRED)
# A project that includes this one may have found or built these already.
if(NOT TARGET absl::statusor)
  find_package(absl CONFIG REQUIRED)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf CONFIG QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf REQUIRED) # Debian ships no CMake package for it.
endif()
if(NOT TARGET gRPC::grpc++)
  find_package(gRPC CONFIG REQUIRED)
endif()
find_package(OpenSSL REQUIRED)

if(NOT TENSORWIRE_SERVER)
  return()
endif()

find_package(spdlog CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy-contrib libhwy)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip) # Its CMake package also wants its programs.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)

# CMake 3.25.1, which Debian 12 has, fails unless it finds nvToolsExt. CUDA no longer has that library,
# and nothing here links it.
set(CUDA_nvToolsExt_LIBRARY unused)
# 12.8 is the first runtime that loads NVRTC's output without linking the driver.
if(TENSORWIRE_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12.8 QUIET)
elseif(TENSORWIRE_CUDA)
  find_package(CUDAToolkit 12.8 REQUIRED)
endif()
if(CUDAToolkit_FOUND)
  foreach(header nvrtc.h cublas_v2.h cusolverDn.h cufft.h)
    find_file(CUDA_${header} ${header} HINTS ${CUDAToolkit_INCLUDE_DIRS})
    if(NOT CUDA_${header})
      message(FATAL_ERROR "The CUDA Toolkit lacks ${header}. Install the development packages of NVRTC, "
        "cuBLAS, cuSOLVER and cuFFT, or configure with -DTENSORWIRE_CUDA=OFF.")
    endif()
  endforeach()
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
