#pragma once

#include <string>
#include <string_view>

namespace tensorwire::cli {

// Text from a server, with the characters that would steer a terminal written as \xNN.
std::string Printable(std::string_view text);

}  // namespace tensorwire::cli
