// What the client library does when a replica drains, dies, freezes or leaves DNS.

#include <atomic>
#include <csignal>
#include <thread>

#include <gmock/gmock.h>

#include "tests/replicas/fleet.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using namespace std::chrono_literals;

class Failover : public Fleet {
 protected:
  // One attempt, so that a call which succeeds has moved.
  Client Hasty() const {
    return Client(List(), {.retry = {.max_attempts = 1}, .chunk_bytes = 800});
  }

  // 600 chunks. No more than 266 are in flight, so some are yet to be sent when a server is killed.
  static constexpr int kElements = 60'000;

  // Kills a server once that share of the call is done: the one with tensors, if one has any.
  CallOptions KillAt(double share) {
    return {.on_progress = [this, share](const Progress& progress) {
      const double due = share * static_cast<double>(progress.total_bytes);
      if (killed_ || static_cast<double>(progress.done_bytes) < due) return;
      killed_ = InfoOf(1).usage.resident_tensors > 0 ? 1 : 0;
      Kill(*killed_);
    }};
  }

  const std::vector<double> ones_ = {1, 1, 1};
  std::optional<int> killed_;
};

TEST_F(Failover, ChunksInPlaceAreEachAppliedOnce) {
  StartAll(2);
  std::vector<double> x(kElements, 1);
  const Client client = Hasty();
  AwaitTrafficTo(client, {0, 1});
  EXPECT_TRUE(IsOk(client.Evaluate({"x + 1", {{"x", x}}, {x}}, KillAt(0.3))));
  EXPECT_TRUE(killed_);
  EXPECT_EQ(std::ranges::count(x, 2), x.size());
}

TEST_F(Failover, ACallThatCannotBeCutStartsAgainEvenInPlace) {
  for (const double share : {0.2, 0.7}) {  // In the upload, and in the download.
    StartAll(2);
    killed_.reset();
    std::vector<double> x(kElements, 1);
    EXPECT_TRUE(IsOk(Hasty().Evaluate({"x + max(x)", {{"x", x}}, {x}}, KillAt(share))));
    EXPECT_TRUE(killed_);
    EXPECT_EQ(std::ranges::count(x, 2), x.size());
  }
}

TEST_F(Failover, APutFindsANewHomeAndOldTensorsAreLost) {
  StartAll(2);
  const Client client = Hasty();
  const RemoteTensor old = client.Put(ones_).value();
  const std::vector<double> x(kElements, 1);
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor m, client.Put(x, KillAt(0.3)));
  EXPECT_EQ(ValueOf(client.Evaluate("sum(m)", {{"m", m}})), kElements);
  EXPECT_TRUE(Fails(client.Get(old), absl::StatusCode::kUnavailable, AddressOf(killed_.value())));

  Start(*killed_);
  AwaitTrafficTo(client, {0, 1});
  EXPECT_TRUE(Fails(client.Get(old), absl::StatusCode::kNotFound, "restarted"));
  EXPECT_EQ(OwnerOf(client.Put(ones_).value().handle()), 1 - *killed_);
}

TEST_F(Failover, AnOldAndANewHandleSayThatTheServerRestarted) {
  StartAll(2);
  for (const Client& client : {Client(List()), Client(AddressOf(0))}) {
    const RemoteTensor old = client.Put(ones_, {.replica = AddressOf(0)}).value();
    Start(0);
    ASSERT_TRUE(Eventually([&] { return client.CheckHealth({.replica = AddressOf(0)}).ok(); }));
    const std::string elsewhere = client.ListReplicas().value().back().address;
    const RemoteTensor fresh = client.Put(ones_, {.replica = elsewhere}).value();
    for (const auto& result : {client.Logaddexp2(old, fresh), client.Logaddexp2(fresh, old)}) {
      EXPECT_TRUE(Fails(result, absl::StatusCode::kNotFound, "restarted"));
      EXPECT_EQ(ReasonOf(result.status()), Reason::kOtherServer);
    }
  }
}

TEST_F(Failover, APartialListIsAnErrorUnlessItIsAskedFor) {
  StartAll(2);
  const Client client = Hasty();
  const RemoteTensor m = client.Put(ones_, {.replica = AddressOf(1)}).value();
  Kill(0);
  EXPECT_TRUE(Fails(client.ListTensors(), absl::StatusCode::kUnavailable, AddressOf(0)));
  Words left_out;
  const CallOptions partial{.on_left_out = [&](const std::string& address, const absl::Status&) {
    left_out.push_back(address);
  }};
  EXPECT_EQ(client.ListTensors(partial).value().size(), 1);
  EXPECT_EQ(left_out, Words{AddressOf(0)});

  const auto no_address = [](const std::string& /*host*/) { return Words(); };
  const Client misspelt(AddressOf(1) + "," + Name(), {.resolver = no_address});
  EXPECT_TRUE(Fails(misspelt.ListTensors(), absl::StatusCode::kUnavailable, "cannot resolve"));
  const std::string last = misspelt.ListReplicas().value().back().address;
  EXPECT_TRUE(
      Fails(misspelt.CheckHealth({.replica = last}), absl::StatusCode::kUnavailable, kHost));
}

TEST_F(Failover, AListIsWholeWithoutAReplicaThatLeftDnsOrAFamilyThatNobodyListensOn) {
  StartAll(2);
  const Client client = ByName({.resolve_period = 20ms});
  EXPECT_TRUE(IsOk(client.ListTensors()));
  Publish({1});
  Kill(0);
  EXPECT_TRUE(Eventually([&] { return client.ListTensors().ok(); }));

  const auto both = [](const std::string& /*host*/) { return Words{Ip(1), "::ffff:" + Ip(0)}; };
  EXPECT_TRUE(IsOk(Client(Name(), {.resolver = both}).ListTensors()));
}

TEST_F(Failover, AnOwnerThatDrainsAndLeavesDnsGetsOnlyTheCallsOnItsHandles) {
  StartAll(2, {"--drain-delay", "600"});
  const Client client = ByName({.resolve_period = 20ms});
  const Client bystander = ByName({.resolve_period = 20ms});
  EXPECT_TRUE(IsOk(bystander.ListReplicas()));
  const RemoteTensor m = client.Put(ones_).value();
  const int owner = OwnerOf(m.handle());
  const int other = 1 - owner;
  AwaitTrafficTo(client, {0, 1});

  Server(owner).Signal(SIGTERM);
  AwaitTrafficTo(client, {other});
  EXPECT_EQ(ValueOf(client.Evaluate("sum(m)", {{"m", m}})), 3);
  EXPECT_TRUE(IsOk(Client(List()).Attach(m.handle())));
  EXPECT_TRUE(IsOk(client.CheckHealth()));

  Publish({other});
  for (const Client& each : {client, bystander}) {
    EXPECT_TRUE(Eventually([&] { return !each.ListReplicas().value().back().listed; }));
    EXPECT_EQ(ValueOf(each.Evaluate("sum(m)", {{"m", m}})), 3);
  }
}

TEST_F(Failover, ADrainingHomeIsLeftOnceItHasNoTensorsOrIsGone) {
  for (const bool dies : {false, true}) {
    StartAll(2, {"--drain-delay", "600"});
    const Client client(List(), {.retry = {.max_attempts = 1, .max_failovers = dies ? 1 : 0}});
    std::optional<RemoteTensor> m = client.Put(ones_).value();
    const int home = OwnerOf(m->handle());
    AwaitTrafficTo(client, {0, 1});
    Server(home).Signal(SIGTERM);
    AwaitTrafficTo(client, {1 - home});
    EXPECT_EQ(ValueOf(client.Evaluate("sum(m + n)", {{"m", *m}, {"n", client.Put(ones_).value()}})),
              6);
    if (dies) {
      Kill(home);
    } else {
      m.reset();
    }
    EXPECT_EQ(OwnerOf(client.Put(ones_).value().handle()), 1 - home);
  }
}

TEST_F(Failover, ADrainingReplicaIsBetterThanNone) {
  StartAll(3, {"--drain-delay", "600"});
  const Client client = Hasty();
  Server(1).Signal(SIGTERM);
  AwaitTrafficTo(client, {0, 2});
  Kill(0);
  Kill(2);
  EXPECT_TRUE(
      Fails(client.CheckHealth(), absl::StatusCode::kUnavailable, "none of the 3 replicas"));
  for (int i = 0; i < 6; ++i) EXPECT_TRUE(IsOk(client.Abs(1)));
  Kill(1);
  EXPECT_TRUE(Fails(client.Abs(1), absl::StatusCode::kUnavailable, "cannot reach"));
  const std::unique_ptr<Stream> stream = client.OpenStream();
  stream->Submit({"1"}, [](const auto& result) {
    EXPECT_TRUE(Fails(result, absl::StatusCode::kUnavailable));
  });
  EXPECT_TRUE(Fails(stream->Finish(), absl::StatusCode::kUnavailable));
}

TEST_F(Failover, ANameThatMovesIsFollowedAndOneThatFailsKeepsItsAddresses) {
  StartAll(2);
  Publish({0});
  const Client client = ByName({.retry = {.max_attempts = 10}, .resolve_period = 1h});
  EXPECT_TRUE(IsOk(client.Abs(1)));
  Publish({1});
  Kill(0);
  EXPECT_TRUE(IsOk(client.Abs(1)));

  Publish({});  // An unknown handle makes the client look the name up.
  EXPECT_TRUE(Fails(client.Attach("0-1-2"), absl::StatusCode::kNotFound));
  EXPECT_TRUE(IsOk(client.Abs(1)));
  EXPECT_TRUE(Fails(ByName({.retry = {.max_attempts = 1}}).Abs(1), absl::StatusCode::kUnavailable,
                    "no such host"));
}

TEST_F(Failover, AFrozenReplicaHoldsFewCallsWhichMoveWhenItDies) {
  StartAll(2);
  const Client client = Hasty();
  AwaitTrafficTo(client, {0, 1});
  Server(0).Signal(SIGSTOP);
  std::atomic<int> calls = 0;
  std::atomic<int> done = 0;
  std::vector<std::jthread> callers(32);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (; calls++ < 1000; ++done) EXPECT_TRUE(IsOk(client.Abs(1)));
    });
  }
  EXPECT_TRUE(Eventually([&] { return done > 1000 - 32; }));
  EXPECT_LT(done, 1000);
  Kill(0);
}

// Pings take 30 s to tell. Left to its default, a recent gRPC would take 70.
TEST_F(Failover, PingsFindAFrozenServer) {
  StartAll(1);
  const Client client = Hasty();
  EXPECT_TRUE(IsOk(client.Abs(1)));
  Server(0).Signal(SIGSTOP);
  EXPECT_TRUE(Eventually([&] { return !client.Abs(1, {.timeout = 100ms}).ok(); }));
  EXPECT_TRUE(Fails(client.Abs(1, {.timeout = 55s}), absl::StatusCode::kUnavailable));
  Kill(0);
}

TEST_F(Failover, AStreamThatStopsOnErrorGoesOnPastALostReplica) {
  StartAll(2);
  const Client client = Hasty();
  AwaitTrafficTo(client, {0, 1});
  std::atomic<int> next = 0;
  const std::unique_ptr<Stream> stream = client.OpenStream({.stop_on_error = true});
  Server(0).Signal(SIGSTOP);
  for (int i = 0; i < 20; ++i) {
    stream->Submit({"x", {{"x", 1.0 * i}}}, [&, i](const absl::StatusOr<Result>& result) {
      EXPECT_EQ(ValueOf(result), i);
      ++next;
    });
  }
  Kill(0);
  EXPECT_TRUE(IsOk(stream->Finish()));
  EXPECT_EQ(next, 20);
}

TEST_F(Failover, ADestroyedStreamCancelsWhatWaitsForAReplica) {
  StartAll(2);
  const Client client = Hasty();
  const RemoteTensor m = Client(AddressOf(0)).Put(ones_).value();
  for (const int index : {0, 1}) Server(index).Signal(SIGSTOP);
  std::atomic<int> cancelled = 0;
  std::unique_ptr<Stream> stream = client.OpenStream();
  for (int i = 0; i < 10; ++i) {
    stream->Submit({"x", {{"x", i % 2 == 0 ? Operand(m) : Operand(1)}}},
                   [&](const auto& result) { cancelled += absl::IsCancelled(result.status()); });
  }
  stream.reset();
  EXPECT_EQ(cancelled, 10);
  Kill(0);
}

TEST_F(Failover, AFrozenReplicaCostsNoLeaseOnAnother) {
  StartAll(2);
  const Client client(List(), {.lease = 2s});
  const RemoteTensor frozen = client.Put(ones_, {.replica = AddressOf(0)}).value();
  const RemoteTensor m = client.Put(ones_, {.replica = AddressOf(1)}).value();
  Server(0).Signal(SIGSTOP);
  std::this_thread::sleep_for(3s);
  EXPECT_TRUE(IsOk(client.Get(m)));
  Kill(0);
}

}  // namespace
}  // namespace tensorwire::testing
