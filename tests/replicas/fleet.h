// Server processes that share a port on different loopback addresses, as the pods of a service do.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tensorwire/client.h"
#include "tests/support/process.h"

namespace tensorwire::testing {

using Words = std::vector<std::string>;

class Fleet : public ::testing::Test {
 protected:
  static constexpr char kHost[] = "tensorwire.test";

  // Starts server `index`, in place of any earlier one. It logs each request.
  void Start(int index, Words flags = {});
  // Starts the servers from 0 to count - 1, and has the name resolve to them.
  void StartAll(int count, const Words& flags = {});
  Process& Server(int index) { return *servers_.at(index); }
  void Kill(int index);

  static std::string Ip(int index);
  std::string AddressOf(int index) const { return Ip(index) + ":" + port_; }
  std::string List() const;  // Of all that have been started.
  std::string Name() const { return kHost + (":" + port_); }

  // A client of Name(), whose resolver gives what was last published.
  Client ByName(ClientOptions options = {});
  void Publish(const std::vector<int>& indices);

  // Asks the servers directly.
  int OwnerOf(const std::string& handle) const;
  ServerInfo InfoOf(int index) const { return Client(AddressOf(index)).GetServerInfo().value(); }

  // The requests that each server evaluates for `client` during `work`.
  std::vector<std::int64_t> Count(const Client& client, const std::function<void()>& work) const;
  // Until the client sends calls to these servers, and to no other.
  void AwaitTrafficTo(const Client& client, const std::vector<int>& indices) const;

  // The flags for a certificate, which is for kHost and localhost, and is its own authority.
  Words Certificate();
  std::string Path(const std::string& name) const { return folder_.path() / name; }

 private:
  TempDirectory folder_;
  std::string port_ = "0";
  std::map<int, std::unique_ptr<ServerProcess>> servers_;
  std::mutex mutex_;
  Words published_;
};

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The one element of a float64 result.
inline double ValueOf(const absl::StatusOr<Result>& result) {
  return result.value().outputs.at(0).values<double>()[0];
}

}  // namespace tensorwire::testing
