# Parsing the standard library and Abseil is much of an unoptimised compile, so the sanitizer builds
# do it once. The other builds do not, and so still notice a missing #include.

if(NOT TENSORWIRE_SANITIZE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

# Clang wants these to be the same in the header and in all its users. gRPC needs the first, and the
# ops the rest.
add_compile_options(-pthread -ffp-contract=off -fno-math-errno -fno-trapping-math)

file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
add_library(tensorwire_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
target_link_libraries(tensorwire_precompiled PRIVATE absl::statusor)
target_compile_options(tensorwire_precompiled PRIVATE -w)
target_precompile_headers(tensorwire_precompiled PRIVATE
  <algorithm> <chrono> <cmath> <complex> <condition_variable> <coroutine> <deque> <filesystem>
  <fstream> <functional> <future> <iomanip> <list> <map> <memory> <mutex> <optional> <random>
  <ranges> <set> <span> <sstream> <string> <thread> <unordered_map> <variant> <vector>
  <absl/container/inlined_vector.h> <absl/functional/any_invocable.h> <absl/status/statusor.h>
  <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/time/time.h>)
