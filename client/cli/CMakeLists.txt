# What `tensorwire` and `tensorwire-load` share.
tensorwire_library(tensorwire_command_line
  SOURCES client_flags.cc duration.cc interrupts.cc printable.cc terminal.cc
  LIBRARIES tensorwire::client
  PRIVATE tensorwire_access CLI11::CLI11 absl::time)

# Tensors from and to files and text.
tensorwire_library(tensorwire_formats
  SOURCES element_text.cc literal.cc mapped_file.cc npy.cc npz.cc pasted_text.cc print.cc repr.cc
          safetensors.cc stored_tensor.cc tensor_file.cc
  LIBRARIES tensorwire_core
  PRIVATE absl::cleanup nlohmann_json::nlohmann_json PkgConfig::ZIP)

tensorwire_library(tensorwire_commands
  SOURCES arguments.cc eval.cc ops.cc progress_bar.cc report.cc survey.cc
  LIBRARIES tensorwire_command_line tensorwire_formats
  PRIVATE nlohmann_json::nlohmann_json)

tensorwire_program(tensorwire SOURCES main.cc LIBRARIES tensorwire_commands CLI11::CLI11)
