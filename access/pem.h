// Certificates and keys, checked before gRPC sees them: it would only log that something is wrong.

#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace tensorwire::access {

// One side's part in TLS: three paths, or the PEM text of each. Those that are not used are empty.
struct PemSet {
  bool operator==(const PemSet&) const = default;

  std::string chain;        // This side's certificate, then any intermediate ones.
  std::string key;          // Of that certificate.
  std::string authorities;  // Who may sign the other side's.
};

absl::StatusOr<PemSet> ReadPemSet(const PemSet& paths);

// Whether each text is whole, and the key is the certificate's. An error names the file.
absl::Status CheckPemSet(const PemSet& paths, const PemSet& texts);

// Whether the first certificate of `chain` is valid today, and is signed by one of `authorities`,
// perhaps by way of the rest of `chain`. Damaged certificates are passed over.
bool IsTrusted(const std::string& chain, const std::string& authorities);

}  // namespace tensorwire::access
