// Who sees a resident tensor, how long it lives, and when it gives way. The clock is the test's.

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include <tensorwire/reason.h>

#include "core/memory.h"
#include "core/overload.h"
#include "server/engine/engine.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

using engine::CallContext;
using std::chrono::seconds;
using Handles = std::vector<std::string>;

constexpr engine::Lease kHeld{seconds(60), /*held=*/true};
constexpr engine::Lease kBare{seconds(60)};

class StoreTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::string> Make(std::size_t bytes, engine::Lease lease = kHeld,
                                   const CallContext& context = {}) {
    const TensorType type{DType::kInt8, {static_cast<std::int64_t>(bytes)}};
    TW_ASSIGN_OR_RETURN(engine::SharedTensor tensor,
                        StartFuture(engine_->Allocate(type, context)).get());
    return store_.Publish(std::move(tensor), lease).handle;
  }

  // Makes them a second apart, and lets all their leases lapse.
  Handles Abandon(const std::vector<std::size_t>& sizes, const CallContext& context = {}) {
    Handles handles;
    for (const std::size_t bytes : sizes) {
      handles.push_back(Make(bytes, kHeld, context).value());
      RunFor(seconds(1));
    }
    RunFor(kHeld.ttl);
    return handles;
  }

  // Time passes, and the server runs meanwhile.
  void RunFor(engine::Clock::duration time) {
    for (; time > seconds(0); time -= seconds(1)) {
      PauseFor(seconds(1));
      store_.ReviewLeases();
    }
  }

  void PauseFor(engine::Clock::duration time) { now_ = now_.load() + time; }

  Handles ListedTo(const CallContext& context) const {
    Handles handles;
    for (const engine::TensorListing& listing : store_.List(0, 100, context).tensors) {
      handles.push_back(listing.handle);
    }
    return handles;
  }

  // Listing, unlike finding, does not renew it.
  bool Exists(const std::string& handle) const {
    return std::ranges::count(ListedTo({.is_server_owner = true}), handle) == 1;
  }

  std::string Warnings() {
    const std::lock_guard lock(mutex_);
    return warnings_;
  }

  Faults faults_;
  std::atomic<engine::Clock::time_point> now_ = engine::Clock::time_point(seconds(1));
  std::mutex mutex_;
  std::string warnings_;
  const engine::Environment environment_{.warn =
                                             [this](std::string_view line) {
                                               const std::lock_guard lock(mutex_);
                                               warnings_ += line;
                                             },
                                         .now = [this] { return now_.load(); }};
  // Resident tensors may have 15 MiB.
  const std::unique_ptr<engine::Engine> engine_ =
      engine::Engine::Create(NewFaultyBackend(faults_), {.host_memory_limit = 16_MiB,
                                                         .memory_limit = 16_MiB,
                                                         .max_tensors = 10,
                                                         .environment = environment_})
          .value();
  engine::TensorStore& store_ = engine_->tensors();
};

TEST_F(StoreTest, AClientStoppedForTenLeasesFindsItsTensors) {
  const Handles handles = {Make(7_MiB).value(), Make(8_MiB).value()};
  RunFor(10 * kHeld.ttl);
  EXPECT_EQ(store_.usage().reclaimable.bytes, 15_MiB);
  EXPECT_TRUE(IsOk(store_.Find(handles[0], {})));
  EXPECT_EQ(store_.Renew(handles[1], {}, {}).value().expires_in, kHeld.ttl);
  EXPECT_EQ(store_.usage().reclaimable.tensors, 0);
  EXPECT_EQ(ReasonOf(Make(1).status()), Reason::kOutOfMemory);
  EXPECT_EQ(Warnings(), "");
}

TEST_F(StoreTest, AKilledClientsTensorsGiveWayAsSoonAsTheirLeasesLapse) {
  const std::string killed = Make(15_MiB).value();
  RunFor(kHeld.ttl - seconds(1));
  EXPECT_EQ(ReasonOf(Make(1, kHeld, {.caller = "other"}).status()), Reason::kOutOfMemory);
  PauseFor(seconds(1));
  EXPECT_TRUE(IsOk(Make(1, kHeld, {.caller = "other"})));
  EXPECT_TRUE(Fails(store_.Find(killed, {}), absl::StatusCode::kNotFound, "reclaimed"));
  EXPECT_EQ(store_.usage().reclaimed_for_room.bytes, 15_MiB);
  EXPECT_EQ(Warnings(),
            "reclaimed 1 resident tensor (15 MiB) that no holder had renewed for 60 s, because a "
            "call needed the room");
}

TEST_F(StoreTest, ATensorGivesWayAtOnceOnlyWhenItsLastHolderLetsGo) {
  constexpr engine::HolderId kCopy = 7;
  for (const auto& [first, last] :
       {std::pair(engine::kMakerAsHolder, kCopy), std::pair(kCopy, engine::kMakerAsHolder)}) {
    const std::string handle = Make(15_MiB).value();
    ASSERT_TRUE(IsOk(store_.Renew(handle, {}, {}, kCopy)));
    for (int repeat = 0; repeat < 2; ++repeat) ASSERT_TRUE(IsOk(store_.LetGo(handle, first, {})));
    RunFor(kHeld.ttl - seconds(1));
    EXPECT_EQ(ReasonOf(Make(1).status()), Reason::kOutOfMemory);
    ASSERT_TRUE(IsOk(store_.LetGo(handle, last, {})));
    EXPECT_EQ(store_.List(0, 1, {}).tensors.at(0).expires_in, seconds(0));
    EXPECT_TRUE(IsOk(store_.Release(Make(15_MiB).value(), {})));
    EXPECT_FALSE(Exists(handle));
  }
}

TEST_F(StoreTest, ATensorThatWasLetGoGetsAWholeLeaseFromItsNextHolder) {
  const std::string handle = Make(1).value();
  ASSERT_TRUE(IsOk(store_.LetGo(handle, engine::kMakerAsHolder, {})));
  EXPECT_EQ(store_.usage().reclaimable.tensors, 1);
  EXPECT_EQ(store_.Renew(handle, {}, {}).value().expires_in, kHeld.ttl);
  ASSERT_TRUE(IsOk(store_.LetGo(handle, engine::kAnonymousHolder, {})));
  RunFor(kHeld.ttl - seconds(1));
  EXPECT_EQ(store_.usage().reclaimable.tensors, 0);
}

TEST_F(StoreTest, LettingGoSparesBareLeasesAndHoldersPastTheLimit) {
  const std::string bare = Make(1, kBare).value();
  ASSERT_TRUE(IsOk(store_.LetGo(bare, engine::kMakerAsHolder, {})));
  const std::string popular = Make(1).value();
  constexpr engine::HolderId kLast = 1000;
  for (engine::HolderId holder = 2; holder <= kLast; ++holder) {
    ASSERT_TRUE(IsOk(store_.Renew(popular, {}, {}, holder)));
  }
  for (engine::HolderId holder = 1; holder < kLast; ++holder) {
    ASSERT_TRUE(IsOk(store_.LetGo(popular, holder, {})));
  }
  EXPECT_EQ(store_.usage().reclaimable.tensors, 0);
}

TEST_F(StoreTest, TheLongestLapsedGoFirstAndNoMoreThanAreNeeded) {
  const Handles old = Abandon({1_MiB, 1_MiB, 1_MiB, 6_MiB, 6_MiB});
  const std::string first = Make(1_MiB).value();
  EXPECT_EQ(ListedTo({}), (Handles{old[1], old[2], old[3], old[4], first}));
  const std::string second = Make(7_MiB).value();
  EXPECT_EQ(ListedTo({}), (Handles{old[2], old[4], first, second}));
}

TEST_F(StoreTest, NoneGoesForATensorThatStillWouldNotFit) {
  const Handles old = Abandon({4_MiB});
  ASSERT_TRUE(IsOk(Make(10_MiB)));
  const absl::Status refusal = Make(6_MiB).status();
  EXPECT_EQ(ReasonOf(refusal), Reason::kOutOfMemory);
  EXPECT_FALSE(RetryAfter(refusal).has_value());
  EXPECT_TRUE(Exists(old[0]));
}

TEST_F(StoreTest, NoneGoesForACallWhoseResultsFitOnlyOneAtATime) {
  const Handles old = Abandon({15_MiB});
  const plan::Plan plan = LowerLocal("arange(2**20), -arange(2**20)", {}).value().plan;
  std::vector<engine::SharedTensor> kept(plan.buffers.size());
  for (const plan::Plan::Output& output : plan.outputs) {
    kept[output.buffer] = store_.Create(output.type, {}).value();
  }
  const CallContext context;
  EXPECT_EQ(ReasonOf(StartFuture(engine_->Admit(plan, context, kept)).get().status()),
            Reason::kOutOfMemory);
  EXPECT_TRUE(Exists(old[0]));
}

TEST_F(StoreTest, AQuotaTakesOnlyItsOwnCallersTensors) {
  const CallContext limited{.caller = "limited", .memory_quota = 2_MiB};
  const Handles others = Abandon({2_MiB}, {.caller = "other"});
  const Handles own = Abandon({2_MiB}, limited);
  EXPECT_TRUE(IsOk(Make(2_MiB, kHeld, limited)));
  EXPECT_FALSE(Exists(own[0]));
  EXPECT_EQ(ReasonOf(Make(1, kHeld, limited).status()), Reason::kQuotaExceeded);
  EXPECT_TRUE(Exists(others[0]));
}

TEST_F(StoreTest, TheLimitOnTensorsAndANamedCallersHalfOfItTakeThemToo) {
  const CallContext hog{.caller = "hog"};
  const Handles others = Abandon({0, 0, 0, 0, 0});
  const Handles own = Abandon({0, 0, 0, 0, 0}, hog);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(IsOk(Make(0, kHeld, hog)));
  EXPECT_EQ(ListedTo({}), others);
  const absl::Status refusal = Make(0, kHeld, hog).status();
  EXPECT_TRUE(Fails(refusal, absl::StatusCode::kResourceExhausted, "half of the limit of 10"));
  EXPECT_EQ(ReasonOf(refusal), Reason::kTooManyTensors);

  for (int i = 0; i < 5; ++i) EXPECT_TRUE(IsOk(Make(0)));
  EXPECT_EQ(ReasonOf(Make(0).status()), Reason::kTooManyTensors);
}

TEST_F(StoreTest, ARunningCallTakesTheirRoom) {
  const Handles old = Abandon({5_MiB, 10_MiB});
  EXPECT_TRUE(IsOk(EvaluateLocal(*engine_, "arange(2**18)", {})));
  EXPECT_EQ(ListedTo({}), Handles{old[1]});
}

TEST_F(StoreTest, TheyGiveWayWhenTheDeviceIsFullBelowTheLimit) {
  faults_.device_memory = 7_MiB;
  const Handles old = Abandon({2_MiB, 2_MiB, 2_MiB});
  EXPECT_EQ(ReasonOf(Make(8_MiB).status()), Reason::kOutOfMemory);
  EXPECT_EQ(ListedTo({}), old);
  const std::string made = Make(3_MiB).value();
  EXPECT_EQ(ListedTo({}), (Handles{old[1], old[2], made}));
  EXPECT_TRUE(IsOk(EvaluateLocal(*engine_, "arange(2**18)", {})));
  EXPECT_EQ(ListedTo({}), (Handles{old[2], made}));
}

TEST_F(StoreTest, ResidentTensorsLeaveRoomForRunningCalls) {
  for (const std::size_t bytes : {15_MiB, 512_KiB, 512_KiB}) {
    EXPECT_EQ(Make(bytes).ok(), bytes == 15_MiB);
  }
  const std::vector<float> x = {1, 3};
  EXPECT_TRUE(Same(EvaluateLocal(*engine_, "x - mean(x)", {{"x", x}}).value().at(0),
                   std::vector<float>{-1, 1}));
}

TEST_F(StoreTest, AReclaimableTensorEndsAfterADay) {
  const std::string handle = Make(1).value();
  RunFor(kHeld.ttl + engine::kLongestReclaimable - seconds(1));
  EXPECT_TRUE(Exists(handle));
  RunFor(seconds(1));
  EXPECT_FALSE(Exists(handle));
  EXPECT_EQ(store_.usage().reclaimed_for_age.tensors, 1);
  EXPECT_EQ(store_.usage().reclaimable.tensors, 0);
}

TEST_F(StoreTest, HoldersGetTimeToRenewAfterTheServerWasPaused) {
  const Handles handles = {Make(7_MiB).value(), Make(8_MiB).value()};
  const std::string bare = Make(0, kBare).value();
  PauseFor(std::chrono::days(2));
  EXPECT_EQ(ReasonOf(Make(1).status()), Reason::kOutOfMemory);
  EXPECT_FALSE(Exists(bare));
  RunFor(kHeld.ttl - seconds(1));
  EXPECT_EQ(ListedTo({}), handles);
  EXPECT_TRUE(IsOk(store_.Renew(handles[1], {}, {})));
  RunFor(seconds(1));
  EXPECT_EQ(ListedTo({}), Handles{handles[1]});
}

TEST_F(StoreTest, ABareLeaseEndsOnTimeUnlessTheTensorIsInUse) {
  const std::string idle = Make(1, kBare).value();
  const std::string detached = Make(1).value();
  ASSERT_TRUE(IsOk(store_.Renew(detached, kBare, {})));
  const std::string busy = Make(1, kBare).value();
  const engine::SharedTensor in_use = store_.Find(busy, {}).value();
  RunFor(kBare.ttl - seconds(1));
  EXPECT_EQ(ListedTo({}), (Handles{idle, detached, busy}));
  RunFor(seconds(1));
  EXPECT_EQ(ListedTo({}), Handles{busy});
}

TEST_F(StoreTest, WithoutTokensATensorIsListedToItsMakerAndUsedByItsHandle) {
  const CallContext ada{.maker = "the secret of ada"};
  const CallContext bob{.maker = "the secret of bob"};
  const std::string of_ada = Make(1, kHeld, ada).value();
  const std::string of_nobody = Make(1).value();
  EXPECT_EQ(ListedTo(ada), Handles{of_ada});
  EXPECT_EQ(ListedTo({}), Handles{of_nobody});
  EXPECT_EQ(ListedTo(bob), Handles{});
  EXPECT_EQ(ListedTo({.maker = "the secret of ad"}), Handles{});
  EXPECT_TRUE(IsOk(store_.Find(of_ada, bob)));
  EXPECT_TRUE(IsOk(store_.Release(of_ada, bob)));
}

TEST_F(StoreTest, WithTokensATensorExistsOnlyForItsCallersNameAndTheServersOwner) {
  const std::string handle = Make(3, kHeld, {.caller = "ada", .maker = "one"}).value();
  const CallContext bob{.caller = "bob", .maker = "one"};
  EXPECT_TRUE(Fails(store_.Find(handle, bob), absl::StatusCode::kNotFound));
  EXPECT_TRUE(Fails(store_.Renew(handle, {}, bob), absl::StatusCode::kNotFound));
  EXPECT_TRUE(Fails(store_.Release(handle, bob), absl::StatusCode::kNotFound));
  EXPECT_EQ(ListedTo(bob), Handles{});
  EXPECT_EQ(ListedTo({.caller = "ada", .maker = "another"}), Handles{handle});

  const CallContext owner{.caller = "bob", .is_server_owner = true};
  EXPECT_EQ(ListedTo(owner), Handles{handle});
  EXPECT_TRUE(IsOk(store_.Release(handle, owner)));
}

TEST_F(StoreTest, AHandleOfAnotherInstanceHasItsOwnReason) {
  engine::TensorStore other;
  EXPECT_EQ(ReasonOf(other.Find(Make(1).value(), {}).status()), Reason::kOtherServer);
}

}  // namespace
}  // namespace tensorwire::testing
