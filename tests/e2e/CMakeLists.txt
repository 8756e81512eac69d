tensorwire_test(e2e_test
  SOURCES client_test.cc process_test.cc protocol_test.cc remote_tensor_test.cc resident_test.cc
  LIBRARIES tensorwire_test_support tensorwire_test_process tensorwire_rpc tensorwire::client
            tensorwire_wire tensorwire_proto_service tensorwire_proto_health_service)
add_dependencies(e2e_test first_program fit_rice hmm_forward price_options tensorwire-load)
