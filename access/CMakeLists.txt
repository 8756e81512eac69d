# The files of tokens and certificates, which the server and the client read alike.
tensorwire_library(tensorwire_access
  SOURCES pem.cc secret_file.cc token_lines.cc
  LIBRARIES tensorwire_core
  PRIVATE absl::cleanup OpenSSL::SSL)
