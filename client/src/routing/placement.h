// Which replica a call needs.

#pragma once

#include <string_view>

#include "tensorwire/call.h"

namespace tensorwire::client {

// It points into the request and the options that it was made from.
struct Placement {
  enum class Kind {
    kAny,
    kNewTensor,  // The client's home, or the next replica if it spreads its tensors.
    kOwner,
    kAddress,
  };

  bool IsForOneReplica() const { return kind == Kind::kOwner || kind == Kind::kAddress; }

  // The placement of a query, such as Describe, that comes before the call itself. It does not
  // advance the round-robin: otherwise one of two replicas would get all the queries, and the other
  // all the work.
  Placement ForQuery() const {
    return IsForOneReplica() ? *this : Placement{.kind = Kind::kAny, .advances_rotation = false};
  }

  Kind kind = Kind::kAny;
  std::string_view name = {};          // The owner's instance id, or the address.
  std::string_view second_owner = {};  // If the handles disagree.
  bool advances_rotation = true;
  bool may_move = true;  // To another replica, if the first is lost.
};

Placement PlacementFor(const CallOptions& options,
                       Placement::Kind otherwise = Placement::Kind::kAny);
Placement PlacementFor(std::string_view handle, const CallOptions& options);
Placement PlacementFor(const Request& request, const CallOptions& options);

}  // namespace tensorwire::client
