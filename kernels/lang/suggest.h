#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tensorwire::lang {

// "; did you mean 'erfinv'?" if one of `known` is a likely spelling of `name`, and otherwise "".
std::string Suggest(std::string_view name, std::span<const std::string_view> known);

}  // namespace tensorwire::lang
