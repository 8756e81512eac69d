#include "client/src/transport/channel_group.h"

#include <chrono>
#include <utility>

#include "core/wire/completion.h"

namespace tensorwire::client {

void ChannelGroup::Add(const std::shared_ptr<grpc::Channel>& channel,
                       const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  const MutexLock lock(mutex_);
  if (std::exchange(credentials_, credentials) != credentials) channels_.clear();
  std::erase_if(channels_, [](const std::weak_ptr<grpc::Channel>& each) { return each.expired(); });
  channels_.push_back(channel);
}

void ChannelGroup::Clear() {
  const MutexLock lock(mutex_);
  channels_.clear();
}

Task<std::shared_ptr<grpc::Channel>> ChannelGroup::ConnectOrShare(
    std::shared_ptr<grpc::Channel> wanted, const CallContext& context) {
  // gRPC cannot cancel a wait for a channel's state, so each wait is short.
  constexpr std::chrono::milliseconds kWait{20};
  while (CheckActive(context).ok()) {
    const std::shared_ptr<grpc::Channel> open = NextOpen();
    if (open == nullptr) break;
    const grpc_connectivity_state state = wanted->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) break;
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) co_return open;
    wire::Operation changed;
    wanted->NotifyOnStateChange(state, DeadlineAfter(kWait), context.queue, &changed);
    co_await changed;
  }
  co_return wanted;
}

std::shared_ptr<grpc::Channel> ChannelGroup::NextOpen() {
  const MutexLock lock(mutex_);
  for (std::size_t tried = 0; tried < channels_.size(); ++tried) {
    std::shared_ptr<grpc::Channel> channel = channels_[++turn_ % channels_.size()].lock();
    if (channel != nullptr && IsOpen(*channel)) return channel;
  }
  return nullptr;
}

}  // namespace tensorwire::client
