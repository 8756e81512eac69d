foreach(example first_program fit_rice hmm_forward price_options)
  tensorwire_program(${example} SOURCES ${example}.cc LIBRARIES tensorwire::client)
endforeach()
