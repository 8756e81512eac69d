#include "client/cli/common/printable.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

namespace tensorwire::cli {

std::string Printable(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == 0xC2 && next >= 0x80 && next <= 0x9F) {  // The second set of controls, in UTF-8.
      absl::StrAppendFormat(&shown, "\\x%02x\\x%02x", byte, next);
      ++i;
    } else if (absl::ascii_iscntrl(byte)) {
      absl::StrAppendFormat(&shown, "\\x%02x", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

}  // namespace tensorwire::cli
