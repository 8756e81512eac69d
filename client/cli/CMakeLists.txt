tensorwire_library(tensorwire_client_flags
  SOURCES client_flags.cc
  LIBRARIES tensorwire::client
  PRIVATE CLI11::CLI11 absl::time)
