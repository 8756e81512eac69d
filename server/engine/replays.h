#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "kernels/plan/cursor.h"
#include "kernels/plan/cycle.h"

namespace tensorwire::engine {

// Hands one job's loops to a device, which goes round them without the host.
class Replays {
 public:
  // `kernels` are by step. All but those outlive it.
  Replays(Backend& backend, const plan::Plan& plan, std::vector<const Kernel*> kernels,
          std::span<std::byte* const> buffers)
      : backend_(backend), plan_(plan), kernels_(std::move(kernels)), buffers_(buffers) {}

  // Whether the device can take over where the cursor is, and there is enough left for that to pay.
  absl::StatusOr<bool> Prepare(const plan::Cursor& cursor);
  // After Prepare has said so. The device stops at a break, near the loop's end or after `time`.
  absl::Status Launch(DeviceStream& stream, const plan::Cursor& cursor,
                      std::chrono::nanoseconds time);
  // Once the stream has been waited for: moves the cursor to where the device has stopped.
  void Follow(plan::Cursor& cursor) const;

 private:
  struct Entry {
    std::optional<plan::Cycle> cycle;
    std::unique_ptr<Replay> replay = {};
  };

  Backend& backend_;
  const plan::Plan& plan_;
  const std::vector<const Kernel*> kernels_;
  const std::span<std::byte* const> buffers_;
  std::map<std::size_t, Entry> entries_;  // By jump.
  int recorded_ = 0;
};

}  // namespace tensorwire::engine
