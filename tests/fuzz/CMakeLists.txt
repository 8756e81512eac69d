# tensorwire_fuzzer(NAME RUNS n SOURCES ... LIBRARIES ...) builds NAME_fuzzer. Its test is a seeded
# run of n inputs, starting from corpus/NAME.
function(tensorwire_fuzzer name)
  cmake_parse_arguments(ARG "" "RUNS" "" ${ARGN})
  set(target ${name}_fuzzer)
  if(NOT TENSORWIRE_FUZZ)
    # Still compiled, since that is where clang-tidy finds it.
    tensorwire_library(${target} ${ARG_UNPARSED_ARGUMENTS})
    target_compile_options(${target} PRIVATE -O0)
    return()
  endif()
  tensorwire_program(${target} ${ARG_UNPARSED_ARGUMENTS})
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_dependencies(all_tests ${target})
  add_test(NAME Fuzz.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:${target}> -seed=1 -runs=${ARG_RUNS})
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 600)
endfunction()

tensorwire_fuzzer(program RUNS 2000
  SOURCES program_fuzzer.cc program_mutator.cc
  LIBRARIES tensorwire_cpu tensorwire_cuda tensorwire_lang tensorwire_run)
tensorwire_fuzzer(codec RUNS 10000 SOURCES codec_fuzzer.cc LIBRARIES tensorwire_wire)
tensorwire_fuzzer(formats RUNS 15000 SOURCES formats_fuzzer.cc LIBRARIES tensorwire_formats)

# The layers whose branches guide the search. These are the flags behind
# -fsanitize=fuzzer-no-link, which Clang would not let share a precompiled header.
if(TENSORWIRE_FUZZ)
  foreach(layer core wire proto catalogue ir lang plan cpu formats)
    target_compile_options(tensorwire_${layer} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table,indirect-calls,trace-cmp)
  endforeach()
endif()
