tensorwire_test(kernels_test
  SOURCES backend_test.cc cuda_test.cc language_test.cc plan_test.cc
          random_program_test.cc reduction_test.cc source_test.cc
  LIBRARIES tensorwire_test_support)
if(CUDAToolkit_FOUND)
  target_compile_definitions(kernels_test PRIVATE TENSORWIRE_HAS_CUDA)
endif()
