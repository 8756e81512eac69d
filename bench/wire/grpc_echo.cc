#include <algorithm>
#include <cstring>
#include <future>
#include <list>
#include <memory>
#include <string>

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server_builder.h>
#include <tensorwire/v1/service.grpc.pb.h>

#include "bench/support.h"
#include "bench/wire/echo.h"
#include "client/src/transport/methods.h"
#include "core/memory.h"
#include "core/wire/completion.h"
#include "core/wire/convert.h"
#include "core/wire/pollers.h"

namespace tensorwire::bench {
namespace {

using Api = v1::TensorService;
using Service = Api::WithRawMethod_Evaluate<Api::WithRawMethod_EvaluateStream<Api::Service>>;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kChunk = 1_MiB;
constexpr int kThreads = 8;

std::size_t CopyOut(const grpc::ByteBuffer& message, std::byte* to) {
  std::vector<grpc::Slice> slices;
  Must(wire::FromGrpc(message.Dump(&slices)));
  for (const grpc::Slice& slice : slices) {
    to = std::ranges::copy(std::as_bytes(std::span(slice.begin(), slice.size())), to).out;
  }
  return message.Length();
}

grpc::ByteBuffer Copy(const grpc::ByteBuffer& message) {
  const grpc::Slice copy(message.Length());
  CopyOut(message, reinterpret_cast<std::byte*>(const_cast<std::uint8_t*>(copy.begin())));
  return {&copy, 1};
}

grpc::ByteBuffer Borrow(std::span<const std::byte> bytes) {
  const grpc::Slice slice(bytes.data(), bytes.size(), grpc::Slice::STATIC_SLICE);
  return {&slice, 1};
}

Detached EchoUnary(Service& service, grpc::ServerCompletionQueue& queue) {
  while (true) {
    grpc::ServerContext context;
    grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder(&context);
    grpc::ByteBuffer request;
    wire::Operation accepted;
    service.RequestEvaluate(&context, &request, &responder, &queue, &queue, &accepted);
    co_await accepted;
    wire::Operation finished;
    responder.Finish(Copy(request), grpc::Status::OK, &finished);
    co_await finished;
  }
}

Detached EchoStream(Service& service, grpc::ServerCompletionQueue& queue) {
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream(&context);
  wire::Operation accepted;
  service.RequestEvaluateStream(&context, &stream, &queue, &queue, &accepted);
  co_await accepted;
  EchoStream(service, queue);
  while (true) {
    grpc::ByteBuffer request;
    wire::Operation read;
    stream.Read(&request, &read);
    const bool more = co_await read;
    if (!more) co_return;
    wire::Operation written;
    stream.Write(Copy(request), &written);
    co_await written;
  }
}

std::vector<std::jthread> StartPolling(grpc::CompletionQueue& queue, int count) {
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) thread = std::jthread([&] { wire::Poll(queue); });
  return threads;
}

// Connections, and threads to poll them. A lone small caller gets one of each.
struct Link {
  explicit Link(const EchoLoad& load)
      : pollers(StartPolling(queue, load.callers == 1 && load.bytes <= kChunk ? 1 : kThreads)) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    while (std::ssize(stubs) < load.connections) {
      stubs.emplace_back(grpc::CreateCustomChannel("127.0.0.1:" + std::to_string(load.port),
                                                   grpc::InsecureChannelCredentials(), arguments));
    }
  }

  ~Link() { queue.Shutdown(); }

  grpc::GenericStub& Next() { return stubs[next++ % stubs.size()]; }

  std::vector<grpc::GenericStub> stubs;
  std::size_t next = 0;
  grpc::CompletionQueue queue;
  std::vector<std::jthread> pollers;
};

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Task<std::vector<double>> UnaryCaller(const EchoLoad& load, Link& link) {
  const std::string path = client::methods::kEvaluate.path;
  grpc::GenericStub& stub = link.Next();
  EchoBuffers buffers(load.bytes);
  std::vector<double> latencies;
  while (load.MoreWanted(latencies.size())) {
    const auto start = Clock::now();
    grpc::ClientContext context;
    grpc::ByteBuffer response;
    grpc::Status status;
    wire::Operation finished;
    const auto call =
        stub.PrepareUnaryCall(&context, path, Borrow(buffers.in.bytes()), &link.queue);
    call->StartCall();
    call->Finish(&response, &status, &finished);
    co_await finished;
    Must(wire::FromGrpc(status));
    if (response.Length() != load.bytes) Must(absl::DataLossError("the answer has another size"));
    CopyOut(response, buffers.out.bytes().data());
    latencies.push_back(SecondsSince(start));
  }
  if (load.is_echo) buffers.CheckEchoed();
  co_return latencies;
}

class Pipe {
 public:
  explicit Pipe(Link& link) : stream_(link.Next().PrepareCall(&context_, path_, &link.queue)) {
    stream_->StartCall(&started);
  }
  ~Pipe() { context_.TryCancel(); }

  // Writes without waiting for the echoes, which are read meanwhile.
  Detached Echo(std::span<const std::byte> in, std::span<std::byte> out, Event& done) {
    Event sent;
    Send(in, sent);
    while (!out.empty()) {
      grpc::ByteBuffer response;
      wire::Operation read;
      stream_->Read(&response, &read);
      const bool more = co_await read;
      if (!more) Must(absl::DataLossError("the stream ended"));
      out = out.subspan(CopyOut(response, out.data()));
    }
    co_await sent;
    done.Set();
  }

  wire::Operation started;

 private:
  Detached Send(std::span<const std::byte> in, Event& done) {
    for (std::size_t at = 0; at < in.size(); at += kChunk) {
      wire::Operation written;
      stream_->Write(Borrow(in.subspan(at, std::min(kChunk, in.size() - at))), &written);
      co_await written;
    }
    done.Set();
  }

  const std::string path_ = client::methods::kEvaluateStream.path;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

Task<std::vector<double>> StreamCaller(const EchoLoad& load, Link& link) {
  std::list<Pipe> pipes;
  while (std::ssize(pipes) < (load.bytes > kChunk ? load.connections : 1)) pipes.emplace_back(link);
  for (Pipe& pipe : pipes) co_await pipe.started;
  EchoBuffers buffers(load.bytes);
  const std::size_t share = load.bytes / pipes.size();
  std::vector<double> latencies;
  while (load.MoreWanted(latencies.size())) {
    const auto start = Clock::now();
    std::list<Event> echoed;
    for (Pipe& pipe : pipes) {
      const std::size_t at = share * echoed.size();
      pipe.Echo(buffers.in.bytes().subspan(at, share), buffers.out.bytes().subspan(at, share),
                echoed.emplace_back());
    }
    for (Event& event : echoed) co_await event;
    latencies.push_back(SecondsSince(start));
  }
  buffers.CheckEchoed();
  co_return latencies;
}

Latencies RunCallers(const EchoLoad& load, decltype(&UnaryCaller) caller) {
  Link link(load);
  std::vector<std::future<std::vector<double>>> running(load.callers);
  for (auto& future : running) future = StartFuture(caller(load, link));
  Latencies latencies;
  for (auto& future : running) latencies.push_back(future.get());
  return latencies;
}

}  // namespace

void ServeGrpc() {
  Service service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  for (int i = 0; i < 256; ++i) EchoUnary(service, *queue);
  EchoStream(service, *queue);
  const std::vector<std::jthread> pollers = StartPolling(*queue, kThreads);
  std::cerr << "listening on 127.0.0.1:" << port << "\n";
  while (true) server->Wait();
}

Latencies CallGrpcUnary(const EchoLoad& load) { return RunCallers(load, UnaryCaller); }
Latencies CallGrpcStream(const EchoLoad& load) { return RunCallers(load, StreamCaller); }

}  // namespace tensorwire::bench
