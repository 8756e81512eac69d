#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>

#include "client/src/transport/call_context.h"
#include "core/mutex.h"
#include "core/task.h"

namespace tensorwire::client {

// All of a client's channels to one address, whatever each is for. A server that is at its limit
// of connections refuses new ones, and their calls then share those that are open.
//
// Thread-safe. It keeps no channel alive.
class ChannelGroup {
 public:
  // New credentials start the group afresh, so that no call goes out under an old certificate.
  void Add(const std::shared_ptr<grpc::Channel>& channel,
           const std::shared_ptr<grpc::ChannelCredentials>& credentials);
  void Clear();

  // Connects `wanted`. If that fails while another channel is open, gives the other. With none
  // open it does not wait, since the call itself will.
  Task<std::shared_ptr<grpc::Channel>> ConnectOrShare(std::shared_ptr<grpc::Channel> wanted,
                                                      const CallContext& context);

  // Whether the server has ever taken a call, which rules out some causes of a later failure.
  bool was_reached() const { return was_reached_; }
  void NoteReached() {
    if (!was_reached_) was_reached_ = true;  // Every call comes here, so they only read.
  }

 private:
  // The open channels take turns. Null if there is none.
  std::shared_ptr<grpc::Channel> NextOpen();

  std::atomic<bool> was_reached_ = false;
  Mutex mutex_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<grpc::Channel>> channels_ ABSL_GUARDED_BY(mutex_);
  std::size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
};

inline bool IsOpen(grpc::Channel& channel) {
  return channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

}  // namespace tensorwire::client
