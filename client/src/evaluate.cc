#include "client/src/evaluate.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "client/src/chunking.h"
#include "client/src/destinations.h"
#include "client/src/exchange.h"
#include "client/src/packing.h"
#include "core/layout.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

// A guess from the inputs alone, which spares a small call the round trip of asking the server.
bool LooksLarge(const Request& request, std::size_t chunk_bytes) {
  Shape shape;
  double input_bytes = 0;
  std::size_t widest = sizeof(float);
  for (const Input& input : request.inputs) {
    const TensorView* view = input.value.tensor();
    if (view == nullptr) continue;
    shape = BroadcastShapes(shape, view->shape()).value_or(shape);
    input_bytes += static_cast<double>(view->size()) * static_cast<double>(SizeOf(view->dtype()));
    widest = std::max(widest, SizeOf(view->dtype()));
  }
  auto output_bytes = static_cast<double>(widest);
  for (const std::int64_t extent : shape) output_bytes *= static_cast<double>(extent);
  return std::max(input_bytes, output_bytes) > static_cast<double>(chunk_bytes);
}

// The most elements for which neither a chunk's request nor its response is too large.
std::int64_t ChunkElements(const Request& request, const DescribeResponse& described,
                           std::size_t chunk_bytes) {
  std::size_t in = 0;
  for (const Input& input : request.inputs) {
    const TensorView* view = input.value.tensor();
    if (view != nullptr && view->size() > 1) in += SizeOf(view->dtype());
  }
  std::size_t out = 0;
  for (const TensorType& output : described.description.outputs) out += SizeOf(output.dtype);
  const std::size_t bytes = std::min(chunk_bytes, described.max_message_bytes / 2);
  return static_cast<std::int64_t>(std::max<std::size_t>(bytes / std::max(in, out), 1));
}

// The fastest dimension of the first full-sized operand that is not row-major in that respect.
std::optional<std::size_t> TransposedDimension(const Request& request, const Shape& shape) {
  std::vector<TensorView> views;
  for (const Input& input : request.inputs) {
    if (const TensorView* view = input.value.tensor()) views.push_back(*view);
  }
  for (const Destination& destination : request.destinations)
    views.emplace_back(ViewOf(destination));
  const auto usual = FastestDimension(TensorView(DType::kBool, nullptr, shape), shape);
  for (const TensorView& view : views) {
    const std::optional<std::size_t> fastest = FastestDimension(view, shape);
    if (fastest && fastest != usual && Pack(view).elements.size() >= ElementCount(shape))
      return fastest;
  }
  return std::nullopt;
}

// Enough to keep each connection busy on a short link, and to fill a fast one that is long.
std::int64_t ChunksInFlight(const Transport& transport, Clock::duration round_trip) {
  constexpr double kBytesPerSecond = 4e9;
  constexpr double kMostBytes = 96_MiB;
  const double seconds = std::chrono::duration<double>(round_trip).count();
  const double in_the_link = std::clamp(seconds * kBytesPerSecond, 0.0, kMostBytes);
  const auto chunks =
      static_cast<std::int64_t>(in_the_link / static_cast<double>(transport.options().chunk_bytes));
  return 2 * transport.Connections(Traffic::kChunks) + std::min<std::int64_t>(chunks, 256);
}

// Whether the chunk that writes each element of `target` is the only one that reads it.
bool IsExactlyInPlace(const TensorView& input, const TensorView& target, const Shape& shape) {
  return input.data() == target.data() && SizeOf(input.dtype()) == SizeOf(target.dtype()) &&
         target.shape() == shape &&
         BroadcastStrides(input.shape(), input.strides(), shape) ==
             BroadcastStrides(shape, target.strides(), shape);
}

// Copies each input that one chunk could overwrite before another has read it, and points the
// request at the copies.
absl::StatusOr<std::vector<Tensor>> SnapshotOverlaps(Request& request, const Targets& targets,
                                                     const Shape& shape) {
  std::vector<Tensor> copies;
  for (Input& input : request.inputs) {
    const TensorView* view = input.value.tensor();
    const auto at_risk = [&](const TensorView& target) {
      return MayOverlap(*view, target) && !IsExactlyInPlace(*view, target, shape);
    };
    if (view == nullptr || std::ranges::none_of(targets.views(), at_risk)) continue;
    const Packing packing = Pack(*view);
    TW_ASSIGN_OR_RETURN(Tensor copy, Tensor::CopyOf(packing.elements));
    input.value = TensorView(view->dtype(), &copy.bytes()[packing.offset * SizeOf(view->dtype())],
                             view->shape(), packing.strides);
    copies.push_back(std::move(copy));
  }
  return copies;
}

std::int64_t ResultBytes(const Request& request, const Result& result) {
  std::size_t bytes = 0;
  for (const Tensor& output : result.outputs) bytes += output.bytes().size();
  for (const Destination& destination : request.destinations) {
    const MutableTensorView view = ViewOf(destination);
    bytes += view.size() * SizeOf(view.dtype());
  }
  return static_cast<std::int64_t>(bytes);
}

// Lanes on the transport's threads, each sending one chunk after another.
class ChunkedCall {
 public:
  // The request's destinations are all views that fit.
  ChunkedCall(Transport& transport, Request request, Chunking chunking, const CallOptions& options,
              const Scope& scope)
      : transport_(transport),
        request_(std::move(request)),
        chunking_(std::move(chunking)),
        options_(options),
        scope_{&transport.shared_queue(), scope.deadline, stop_.get_token()},
        forward_stop_(scope.stop, RequestStop{&stop_}),
        progress_{.total_bytes = ResultBytes(request_, {})} {}

  Task<absl::StatusOr<ServerTimes>> Run(std::int64_t lanes) {
    lanes = std::min(lanes, chunking_.count());
    running_ = lanes;
    for (std::int64_t i = 0; i < lanes; ++i) RunLane();
    co_await all_ended_;
    if (!failure_.ok()) co_return failure_;
    co_return times_;
  }

  bool wrote_something() const { return progress_.done_bytes > 0; }

 private:
  struct RequestStop {
    void operator()() const { source->request_stop(); }
    std::stop_source* source;
  };

  Detached RunLane() {
    wire::MoveTo pool(*scope_.queue);
    co_await pool;
    for (std::int64_t index = next_++; index < chunking_.count(); index = next_++) {
      const Request chunk = Cut(chunking_[index]);
      const absl::StatusOr<Result> result =
          co_await EvaluateWhole(transport_, chunk, Traffic::kChunks, scope_);
      if (!result.ok()) {
        Fail(result.status());
        break;
      }
      Count(result->times, ResultBytes(chunk, *result));
    }
    if (--running_ == 0) all_ended_.Set();
  }

  Request Cut(const Box& box) const {
    Request chunk = request_;
    for (Input& input : chunk.inputs) {
      if (const TensorView* view = input.value.tensor()) input.value = chunking_.Cut(*view, box);
    }
    for (Destination& destination : chunk.destinations) {
      destination = chunking_.Cut(*destination.view(), box);
    }
    return chunk;
  }

  void Count(const ServerTimes& times, std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    times_.queue += times.queue;
    times_.copy += times.copy;
    times_.kernel += times.kernel;
    progress_.done_bytes += bytes;
    if (options_.on_progress) options_.on_progress(progress_);
  }

  // The first failure is the cause. The rest are chunks that it cancelled.
  void Fail(const absl::Status& status) {
    {
      const std::lock_guard lock(mutex_);
      failure_.Update(status);
    }
    stop_.request_stop();
  }

  Transport& transport_;
  const Request request_;
  const Chunking chunking_;
  const CallOptions& options_;
  std::stop_source stop_;
  const Scope scope_;
  const std::stop_callback<RequestStop> forward_stop_;

  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> running_ = 0;
  Event all_ended_;

  std::mutex mutex_;
  absl::Status failure_;
  ServerTimes times_;
  Progress progress_;
};

// Nothing if the call cannot be cut, or is too small to be.
Task<std::optional<absl::StatusOr<Result>>> EvaluateInChunks(Transport& transport,
                                                             const Request& request,
                                                             const CallOptions& options,
                                                             const Scope& scope) {
  const Clock::time_point asked = Clock::now();
  TW_CO_ASSIGN_OR_RETURN(const DescribeResponse described,
                         co_await Describe(transport, request, scope));
  const std::int64_t lanes = ChunksInFlight(transport, Clock::now() - asked);
  const std::vector<TensorType>& results = described.description.outputs;
  const Shape& shape = results.front().shape;
  const std::int64_t elements = ChunkElements(request, described, transport.options().chunk_bytes);
  if (!described.description.chunkable || ElementCount(shape) <= elements) co_return std::nullopt;

  TW_CO_ASSIGN_OR_RETURN(Targets targets, Targets::Prepare(results, request.destinations));
  Request resolved = request;
  resolved.destinations.assign(targets.views().begin(), targets.views().end());
  TW_CO_ASSIGN_OR_RETURN(const std::vector<Tensor> snapshots,
                         SnapshotOverlaps(resolved, targets, shape));

  Chunking chunking(shape, elements, TransposedDimension(resolved, shape));
  ChunkedCall call(transport, std::move(resolved), std::move(chunking), options, scope);
  const absl::StatusOr<ServerTimes> times = co_await call.Run(lanes);
  if (times.ok()) co_return Result{std::move(targets).Commit(), *times};
  if (!call.wrote_something() || !targets.WritesCallersMemory()) co_return times.status();
  co_return absl::Status(times.status().code(),
                         absl::StrFormat("%s; the destination is partly written, and its contents "
                                         "are unspecified",
                                         times.status().message()));
}

}  // namespace

Task<absl::StatusOr<Result>> Evaluate(Transport& transport, const Request& request,
                                      const CallOptions& options, const Scope& scope) {
  TW_CO_RETURN_IF_ERROR(CheckRequest(request));
  const bool large = LooksLarge(request, transport.options().chunk_bytes);
  std::optional<absl::StatusOr<Result>> chunked;
  if (large) chunked = co_await EvaluateInChunks(transport, request, options, scope);
  if (chunked) co_return *std::move(chunked);

  const Traffic traffic = large ? Traffic::kChunks : Traffic::kCalls;
  absl::StatusOr<Result> result = co_await EvaluateWhole(transport, request, traffic, scope);
  // The guess can be wrong: a program may have many results, or the server a low limit.
  if (!large && absl::IsResourceExhausted(result.status())) {
    chunked = co_await EvaluateInChunks(transport, request, options, scope);
    if (chunked) co_return *std::move(chunked);
  }
  if (large && absl::IsResourceExhausted(result.status())) {
    co_return Within("sent as one message", result.status());
  }
  if (result.ok() && options.on_progress) {
    const std::int64_t bytes = ResultBytes(request, *result);
    options.on_progress(Progress{bytes, bytes});
  }
  co_return result;
}

}  // namespace tensorwire::client
