#pragma once

#include <memory>
#include <string>

#include "tensorwire/client.h"

namespace tensorwire::client {

std::shared_ptr<Connection> NewGrpcConnection(const std::string& server,
                                              const ClientOptions& options);

}  // namespace tensorwire::client
