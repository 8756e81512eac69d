tensorwire_library(tensorwire_test_numerics SOURCES golden.cc oracle.cc)
target_compile_definitions(tensorwire_test_numerics PRIVATE
  TENSORWIRE_GOLDEN_DIR="${PROJECT_SOURCE_DIR}/tests/golden")

tensorwire_library(tensorwire_test_process SOURCES process.cc)
target_compile_definitions(tensorwire_test_process PRIVATE
  TENSORWIRE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(tensorwire_test_process tensorwire-server)
