tensorwire_test(load_test
  SOURCES command_test.cc measure_test.cc
  LIBRARIES tensorwire_load tensorwire_test_process nlohmann_json::nlohmann_json)
add_dependencies(load_test tensorwire-load)
