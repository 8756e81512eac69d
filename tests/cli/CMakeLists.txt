tensorwire_test(cli_test
  SOURCES access_test.cc backoff_test.cc command_test.cc file_test.cc link_test.cc text_test.cc
  LIBRARIES tensorwire_commands tensorwire_test_process tensorwire_wire
            absl::cleanup nlohmann_json::nlohmann_json)
add_dependencies(cli_test tensorwire tensorwire-load tensorwire-server)
