#include "client/src/routing/name_resolver.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "core/mutex.h"
#include "core/status.h"
#include "core/thread_pool.h"

namespace tensorwire::client {
namespace {

absl::StatusOr<std::vector<std::string>> ResolveWithSystem(const std::string& host) {
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, &freeaddrinfo);
  std::vector<std::string> ips;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    char ip[NI_MAXHOST];
    if (getnameinfo(each->ai_addr, each->ai_addrlen, ip, sizeof(ip), nullptr, 0, NI_NUMERICHOST) ==
        0) {
      ips.emplace_back(ip);
    }
  }
  return ips;
}

bool IsIp(int family, const std::string& text) {
  in6_addr ip{};
  return inet_pton(family, text.substr(0, text.find('%')).c_str(), &ip) == 1;
}

// The two addresses of localhost are one server's, and DialTargetOf knows them.
bool NeedsLookup(const Address& address, const ClientOptions& options) {
  const std::string& host = address.host;
  if (!address.unix_path.empty() || host.starts_with('[') || IsIp(AF_INET, host)) return false;
  return !address.IsLocalhost() && (options.resolver || !IsProxied(host));
}

absl::StatusOr<std::vector<Endpoint>> LookUp(const Address& name, const Resolver& resolve) {
  TW_ASSIGN_OR_RETURN(const std::vector<std::string> ips, resolve(name.host));
  if (ips.empty()) return absl::UnavailableError("it has no address");
  std::vector<Endpoint> endpoints;
  for (const std::string& ip : ips) {
    const bool v6 = IsIp(AF_INET6, ip);
    if (!v6 && !IsIp(AF_INET, ip)) return InvalidArgument("%s is not an IP address", Quote(ip));
    const Address address{.host = v6 ? "[" + ip + "]" : ip, .port = name.port};
    TW_RETURN_IF_ERROR(Address::Parse(address.ToString()).status());
    endpoints.push_back({address.ToString(), name.ToString()});
  }
  std::ranges::sort(endpoints, {}, &Endpoint::address);  // DNS servers shuffle their answers.
  return endpoints;
}

}  // namespace

absl::StatusOr<std::vector<Address>> ParseServers(const std::string& text) {
  const std::vector<std::string> items = absl::StrSplit(text, ',');
  std::vector<Address> addresses;
  for (const std::string& item : items) {
    absl::StatusOr<Address> address = Address::Parse(std::string(absl::StripAsciiWhitespace(item)));
    if (!address.ok() && items.size() == 1) return address.status();
    if (!address.ok()) {
      return Within(absl::StrFormat("item %d of %s", addresses.size() + 1, Quote(text)),
                    address.status());
    }
    addresses.push_back(*std::move(address));
  }
  return addresses;
}

struct NameResolver::State {
  using Time = std::chrono::steady_clock::time_point;

  struct Entry {
    Address address;
    bool is_name;
    std::vector<Endpoint> endpoints = {};
  };

  std::vector<Endpoint> Merge() const {
    std::vector<Endpoint> all;
    for (const Entry& entry : entries) {
      for (const Endpoint& endpoint : entry.endpoints) {
        if (std::ranges::find(all, endpoint.address, &Endpoint::address) != all.end()) continue;
        all.push_back(endpoint);
      }
    }
    return all;
  }

  std::vector<UnresolvedName> LookUpAll() {
    std::vector<UnresolvedName> unresolved;
    for (Entry& entry : entries) {
      if (!entry.is_name) continue;
      absl::StatusOr<std::vector<Endpoint>> found = LookUp(entry.address, resolver);
      if (found.ok()) {
        entry.endpoints = *std::move(found);
      } else if (entry.endpoints.empty()) {
        const std::string name = entry.address.ToString();
        unresolved.push_back({name, absl::UnavailableError(absl::StrFormat(
                                        "cannot reach %s: cannot resolve the name: %s", name,
                                        found.status().message()))});
      }
    }
    return unresolved;
  }

  void Work() {
    constexpr std::chrono::milliseconds kRefreshPeriod{250};
    NameThisThread("tw-resolver");
    MutexLock lock(mutex);
    for (Time last; !stopping;) {
      const Time due = last + (refresh_requested ? std::min(kRefreshPeriod, period) : period);
      if (awaited <= begun && Time::clock::now() < due) {
        changed.WaitUntil(mutex, due);
        continue;
      }
      ++begun;
      refresh_requested = false;
      lock.unlock();
      std::vector<UnresolvedName> unresolved = LookUpAll();
      last = Time::clock::now();
      lock.lock();
      resolution = {begun, Merge(), std::move(unresolved)};
      ended = resolution.round;
      std::stop_source end = std::exchange(next_end, {});
      lock.unlock();
      end.request_stop();
      lock.lock();
    }
  }

  std::vector<Entry> entries;  // Once the thread has started, only it uses these.
  bool has_names = false;
  Resolver resolver;
  bool is_callers_resolver = false;
  std::chrono::milliseconds period{};

  Mutex mutex;
  CondVar changed;
  Resolution resolution ABSL_GUARDED_BY(mutex);
  std::atomic<std::uint64_t> begun = 0;
  std::atomic<std::uint64_t> ended = 0;
  std::uint64_t awaited ABSL_GUARDED_BY(mutex) = 0;
  std::stop_source next_end ABSL_GUARDED_BY(mutex);
  bool refresh_requested ABSL_GUARDED_BY(mutex) = false;
  bool stopping ABSL_GUARDED_BY(mutex) = false;
};

NameResolver::NameResolver(const std::vector<Address>& addresses, const ClientOptions& options)
    : state_(std::make_shared<State>()) {
  for (const Address& address : addresses) {
    State::Entry entry{address, NeedsLookup(address, options)};
    if (!entry.is_name) entry.endpoints.push_back({address.ToString()});
    state_->has_names |= entry.is_name;
    state_->entries.push_back(std::move(entry));
  }
  state_->is_callers_resolver = options.resolver != nullptr;
  state_->resolver = options.resolver ? options.resolver : &ResolveWithSystem;
  state_->period =
      std::min<std::chrono::milliseconds>(options.resolve_period, std::chrono::years(1));
  state_->resolution.endpoints = state_->Merge();
}

NameResolver::~NameResolver() {
  if (!thread_.joinable()) return;
  MutexLock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.NotifyOne();
  const bool may_be_long = state_->begun != state_->ended && !state_->is_callers_resolver;
  lock.unlock();
  may_be_long ? thread_.detach() : thread_.join();
}

bool NameResolver::has_names() const { return state_->has_names; }
std::uint64_t NameResolver::rounds_begun() const { return state_->begun; }
std::uint64_t NameResolver::rounds_ended() const { return state_->ended; }

NameResolver::Resolution NameResolver::Read() const {
  const MutexLock lock(state_->mutex);
  return state_->resolution;
}

void NameResolver::RequestRefresh() {
  const MutexLock lock(state_->mutex);
  if (!std::exchange(state_->refresh_requested, true)) state_->changed.NotifyOne();
}

Task<absl::Status> NameResolver::Await(std::uint64_t round, Clock::time_point until,
                                       const CallContext& context) {
  while (has_names() && Clock::now() < until) {
    TW_CO_RETURN_IF_ERROR(CheckActive(context));
    std::stop_token next_end;
    {
      const MutexLock lock(state_->mutex);
      if (state_->ended >= round) break;
      state_->awaited = std::max(state_->awaited, round);
      state_->changed.NotifyOne();
      if (!thread_.joinable()) thread_ = std::thread(&State::Work, state_);
      next_end = state_->next_end.get_token();
    }
    Task<bool> waiting = PauseUntil(std::min(until, context.deadline), context, next_end);
    co_await waiting;
  }
  co_return absl::OkStatus();
}

}  // namespace tensorwire::client
