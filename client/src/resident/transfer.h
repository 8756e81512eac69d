// Moving elements to and from resident tensors, in chunks.

#pragma once

#include <cstddef>

#include <absl/status/statusor.h>

#include "client/src/calls/chunk_sender.h"
#include "client/src/routing/replica.h"
#include "core/task.h"
#include "tensorwire/call.h"

namespace tensorwire::client {

// Asks the server for its limit, unless `bytes` are within any server's.
Task<absl::StatusOr<ChunkLimits>> FetchChunkLimits(Transport& transport, std::size_t bytes,
                                                   const CallContext& context);

Task<absl::StatusOr<RemoteTensor>> Allocate(Replica& replica, const TensorType& type,
                                            const CallContext& context);

// A new tensor with the elements of a checked view.
Task<absl::StatusOr<RemoteTensor>> Upload(Replica& replica, const TensorView& from,
                                          const ChunkLimits& limits, ProgressMeter& meter,
                                          const CallContext& context);

// Whether Download can read it.
bool IsContiguous(const RemoteTensor& tensor);

// `to` has the dtype of `from`, and a shape that it broadcasts to. Gives false if somebody wrote to
// the tensor between two chunks, and `to` has a mixture.
Task<absl::StatusOr<bool>> Download(Replica& replica, const RemoteTensor& from,
                                    const MutableTensorView& to, const ChunkLimits& limits,
                                    ProgressMeter& meter, const CallContext& context);

}  // namespace tensorwire::client
