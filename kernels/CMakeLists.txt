# Whatever compiles an op needs these: the first keeps its bits, and the others let it vectorise.
add_library(tensorwire_ops INTERFACE)
target_compile_options(tensorwire_ops INTERFACE -ffp-contract=off -fno-math-errno -fno-trapping-math)

# Apart from the rest of ir/, because it compiles every op and seldom changes.
tensorwire_library(tensorwire_catalogue
  SOURCES ir/accumulators.cc ir/catalogue.cc ir/scalar.cc
  LIBRARIES tensorwire_core
  PRIVATE tensorwire_ops)

tensorwire_library(tensorwire_ir
  SOURCES ir/builder.cc ir/decompose.cc ir/loops.cc ir/operation.cc ir/passes.cc ir/printer.cc
          ir/promotion.cc
  LIBRARIES absl::btree absl::flat_hash_map absl::flat_hash_set absl::hash tensorwire_catalogue)

tensorwire_library(tensorwire_lang
  SOURCES lang/arguments.cc lang/build_program.cc lang/creation.cc lang/expressions.cc
          lang/fourier.cc lang/functions.cc lang/indexing.cc lang/joins.cc lang/lexer.cc
          lang/linalg.cc lang/literal.cc lang/members.cc lang/order.cc lang/parser.cc
          lang/products.cc lang/reductions.cc lang/scope.cc lang/statements.cc lang/subscripts.cc
          lang/suggest.cc
          lang/grad/expr.cc lang/grad/formula_functions.cc lang/grad/functions.cc
          lang/grad/indexing.cc lang/grad/loops.cc lang/grad/matrices.cc lang/grad/ops.cc
          lang/grad/reductions.cc lang/grad/signals.cc lang/grad/step.cc lang/grad/sweep.cc
  LIBRARIES absl::flat_hash_map tensorwire_ir)

tensorwire_library(tensorwire_plan
  SOURCES plan/adjoints.cc plan/bounds.cc plan/convolution.cc plan/cursor.cc plan/cycle.cc
          plan/decompositions.cc plan/fit.cc
          plan/direct_convolution.cc plan/double_buffer.cc plan/fourier.cc plan/fourier_batch.cc
          plan/fourier_convolution.cc plan/gemm.cc plan/indexing.cc plan/intrinsic.cc
          plan/intrinsics.cc plan/linear_systems.cc plan/loops.cc plan/lower.cc plan/masks.cc
          plan/matrices.cc plan/part.cc
          plan/matrix_routines.cc plan/memory.cc plan/numbers.cc plan/order.cc plan/product.cc
          plan/put_strided.cc plan/reindex.cc plan/routine_call.cc plan/schedule.cc
          plan/sort_pieces.cc plan/stage.cc plan/step.cc plan/term_graph.cc plan/views.cc
          plan/walk.cc plan/worst_case.cc
          plan/fusion/calls.cc plan/fusion/cost_model.cc plan/fusion/emit.cc plan/fusion/finishes.cc
          plan/fusion/form_clusters.cc plan/fusion/in_place.cc plan/fusion/inline_views.cc
          plan/fusion/merge_folds.cc plan/fusion/order.cc plan/fusion/resident_updates.cc
          plan/fusion/split.cc
  LIBRARIES tensorwire_ir absl::btree absl::flat_hash_map absl::flat_hash_set)

tensorwire_library(tensorwire_plan_printer
  SOURCES plan/formulas.cc plan/printer.cc
  LIBRARIES tensorwire_plan
  PRIVATE tensorwire_ops)

tensorwire_library(tensorwire_run SOURCES run.cc LIBRARIES tensorwire_plan)

tensorwire_library(tensorwire_cpu
  SOURCES cpu/block.cc cpu/cpu_backend.cc cpu/fold_kernel.cc cpu/interpreter.cc cpu/lanes.cc
          cpu/library/routines.cc cpu/map_kernel.cc
          cpu/dot_products.cc cpu/memory_pool.cc cpu/tasks.cc
  LIBRARIES tensorwire_plan
  PRIVATE tensorwire_ops)

tensorwire_library(tensorwire_cpu_fft
  SOURCES cpu/library/fft/roots.cc cpu/library/fft/stockham.cc cpu/library/fft/transform.cc
          cpu/library/fourier.cc
  LIBRARIES tensorwire_plan)
target_link_libraries(tensorwire_cpu PRIVATE tensorwire_cpu_fft)

tensorwire_library(tensorwire_openblas
  SOURCES cpu/library/gemm.cc cpu/library/openblas.cc
  LIBRARIES tensorwire_plan
  PRIVATE tensorwire_ops ${CMAKE_DL_LIBS})
target_link_libraries(tensorwire_cpu PRIVATE tensorwire_openblas)

tensorwire_library(tensorwire_cpu_sort SOURCES cpu/library/sort.cc
  PRIVATE tensorwire_plan PkgConfig::highway)
target_compile_options(tensorwire_cpu_sort PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
target_link_libraries(tensorwire_cpu PRIVATE tensorwire_cpu_sort)

tensorwire_library(tensorwire_lapack
  SOURCES cpu/library/lapack.cc cpu/library/linalg.cc
  PRIVATE tensorwire_openblas tensorwire_ops)
target_link_libraries(tensorwire_cpu PRIVATE tensorwire_lapack)

tensorwire_library(tensorwire_scatter SOURCES library/scatter_call.cc LIBRARIES tensorwire_plan)
tensorwire_library(tensorwire_cpu_indexing SOURCES cpu/library/compress.cc cpu/library/scatter.cc
  PRIVATE tensorwire_ops tensorwire_scatter)
target_link_libraries(tensorwire_cpu PRIVATE tensorwire_cpu_indexing)

function(tensorwire_cpu_loops isa)
  tensorwire_library(tensorwire_cpu_${isa} SOURCES cpu/loops.cc PRIVATE tensorwire_core tensorwire_ops)
  target_compile_definitions(tensorwire_cpu_${isa} PRIVATE TW_ISA=${isa})
  target_compile_options(tensorwire_cpu_${isa} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3> ${ARGN})
  # Scheduling before register allocation is what interleaves the loops' independent chains.
  target_compile_options(tensorwire_cpu_${isa} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns -fsched-pressure>)
  target_link_libraries(tensorwire_cpu PRIVATE tensorwire_cpu_${isa})
endfunction()

function(tensorwire_wider_cpu_loops isa narrower)
  tensorwire_cpu_loops(${isa} ${ARGN})
  target_compile_definitions(tensorwire_cpu_${isa} PRIVATE TW_NARROWER_ISA=${narrower})
  target_link_libraries(tensorwire_cpu_${isa} PRIVATE tensorwire_cpu_${narrower})
endfunction()

tensorwire_cpu_loops(baseline)
# The wider loops are the same source again, so they would show a sanitizer nothing new.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" AND NOT TENSORWIRE_SANITIZE)
  target_compile_definitions(tensorwire_cpu PRIVATE TW_WIDER_LOOPS)
  tensorwire_wider_cpu_loops(avx2 baseline -mavx2 -mfma)
  tensorwire_wider_cpu_loops(avx512 avx2 -mavx2 -mfma -mavx512vl -mavx512bw -mavx512dq)
endif()

tensorwire_library(tensorwire_cuda
  SOURCES cuda/codegen.cc cuda/disk_cache.cc cuda/launch.cc cuda/kernel_layout.cc
  LIBRARIES tensorwire_plan
  PRIVATE absl::cleanup OpenSSL::Crypto)
if(NOT CUDAToolkit_FOUND)
  target_sources(tensorwire_cuda PRIVATE cuda/no_cuda.cc)
  return()
endif()

file(GLOB device_headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ops/*.h cuda/device/*)
list(TRANSFORM device_headers PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE device_header_paths)
add_custom_command(OUTPUT embedded.cc
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${device_headers}"
          -DOUTPUT=embedded.cc -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${device_header_paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM)

target_sources(tensorwire_cuda PRIVATE
  cuda/compiler.cc cuda/cuda_backend.cc cuda/graph.cc cuda/memory_pool.cc cuda/nvml.cc
  cuda/library/cufft.cc cuda/library/fourier.cc
  cuda/library/loader.cc cuda/library/routines.cc
  cuda/library/cublas.cc cuda/library/gemm.cc
  cuda/library/sort.cc
  cuda/library/cusolver.cc cuda/library/linalg.cc cuda/library/matrix_kernels.cc
  ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
tensorwire_cuda_kernels(tensorwire_cuda cuda/gate_kernel.cu cuda/library/sort_kernels.cu)
target_compile_definitions(tensorwire_cuda PRIVATE
  TENSORWIRE_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR}
  TENSORWIRE_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
# The static runtime looks for the driver only when it is first called.
target_link_libraries(tensorwire_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})

target_sources(tensorwire_cuda PRIVATE cuda/library/indexing.cc)
tensorwire_cuda_kernels(tensorwire_cuda cuda/library/indexing_kernels.cu)
target_link_libraries(tensorwire_cuda PRIVATE tensorwire_scatter)
