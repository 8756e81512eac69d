#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace tensorwire::cli {

using Json = nlohmann::ordered_json;

// As the commands print it: indented, in ASCII, and ending with a newline.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace tensorwire::cli
