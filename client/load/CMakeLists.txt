tensorwire_library(tensorwire_load
  SOURCES chart.cc console.cc expected.cc histogram.cc html_report.cc inputs.cc json_report.cc
          phase.cc plots.cc reference.cc report.cc run.cc tally.cc text.cc workload.cc
  LIBRARIES tensorwire::client
  PRIVATE tensorwire_command_line tensorwire_cpu tensorwire_lang tensorwire_formats tensorwire_ops
          tensorwire_run nlohmann_json::nlohmann_json)

tensorwire_program(tensorwire-load
  SOURCES flags.cc main.cc
  LIBRARIES tensorwire_load tensorwire_command_line tensorwire_formats CLI11::CLI11)
