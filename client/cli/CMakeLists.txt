# What `tensorwire` and `tensorwire-load` share.
tensorwire_library(tensorwire_command_line
  SOURCES common/client_flags.cc common/duration.cc common/interrupts.cc common/printable.cc
          common/terminal.cc
  LIBRARIES tensorwire::client
  PRIVATE tensorwire_access CLI11::CLI11 absl::time)

# Tensors from and to files and text.
tensorwire_library(tensorwire_formats
  SOURCES formats/element_text.cc formats/literal.cc formats/mapped_file.cc formats/npy.cc
          formats/npz.cc formats/pasted_text.cc formats/print.cc formats/repr.cc
          formats/safetensors.cc formats/stored_tensor.cc formats/tensor_file.cc
  LIBRARIES tensorwire_core
  PRIVATE absl::cleanup nlohmann_json::nlohmann_json PkgConfig::ZIP)

tensorwire_library(tensorwire_commands
  SOURCES commands/arguments.cc commands/eval.cc commands/ops.cc commands/progress_bar.cc
          commands/replica_commands.cc commands/report.cc
  LIBRARIES tensorwire_command_line tensorwire_formats
  PRIVATE nlohmann_json::nlohmann_json)

tensorwire_program(tensorwire SOURCES main.cc LIBRARIES tensorwire_commands CLI11::CLI11)
