# The files of tokens, certificates and secrets, which the server and the client read alike.
tensorwire_library(tensorwire_access
  SOURCES pem.cc secret_file.cc token_lines.cc user_secret.cc
  LIBRARIES tensorwire_core
  PRIVATE absl::cleanup OpenSSL::SSL)
