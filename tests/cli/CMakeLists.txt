tensorwire_test(cli_test
  SOURCES command_test.cc file_test.cc text_test.cc
  LIBRARIES tensorwire_commands tensorwire_test_process absl::cleanup nlohmann_json::nlohmann_json)
add_dependencies(cli_test tensorwire tensorwire-server)
