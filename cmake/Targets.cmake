# The three kinds of target in this project. Each takes SOURCES and LIBRARIES.

function(_tensorwire_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # Designated initialisers that skip fields are the project's way to pass options.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${TENSORWIRE_WERROR}>:-Werror>)
  # With optimisation, GCC reports these inside std::string and Abseil's containers, wrongly.
  # clang-tidy and the sanitizers look for the real thing.
  target_compile_options(${target} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-restrict -Wno-uninitialized>)
  # Clang knows only some of GCC's loop pragmas, and objects to libstdc++ 12's stable algorithms.
  target_compile_options(${target} PRIVATE
    $<$<CXX_COMPILER_ID:Clang>:-Wno-unknown-pragmas -Wno-deprecated-declarations>)
  # Clang checks the lock annotations (core/mutex.h), which GCC ignores.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
  if(TARGET tensorwire_precompiled)
    target_precompile_headers(${target} REUSE_FROM tensorwire_precompiled)
  endif()
  # In a unity build, GCC takes each file for a header and objects to its coroutines' local types.
  if(CMAKE_UNITY_BUILD)
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()

# PRIVATE lists the libraries that do not show in the target's headers.
function(tensorwire_library target)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES;PRIVATE" ${ARGN})
  add_library(${target} STATIC ${ARG_SOURCES})
  target_link_libraries(${target} PUBLIC ${ARG_LIBRARIES} PRIVATE ${ARG_PRIVATE})
  _tensorwire_configure(${target})
endfunction()

function(tensorwire_program target)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${target} ${ARG_SOURCES})
  target_link_libraries(${target} PRIVATE ${ARG_LIBRARIES})
  _tensorwire_configure(${target})
endfunction()

# Each test case is a CTest test, labelled with the target's name. `all_tests` builds them all.
function(tensorwire_test target)
  tensorwire_program(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O0>) # Compiles in half the time.
  add_dependencies(all_tests ${target})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${target} TIMEOUT 600)
endfunction()
