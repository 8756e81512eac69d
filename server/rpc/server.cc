#include "server/rpc/server.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "core/address.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/status.h"
#include "core/wire/pollers.h"
#include "core/wire/runtime.h"
#include "server/log.h"
#include "server/rpc/drivers.h"
#include "server/rpc/health_service.h"
#include "server/rpc/inference/service.h"
#include "server/rpc/reflection_service.h"
#include "server/rpc/resident_service.h"
#include "server/rpc/tensor_service.h"
#include "server/rpc/tls.h"
#include "server/rpc/tokens.h"

namespace tensorwire::rpc {
namespace {

constexpr char kService[] = "tensorwire.v1.TensorService";

void Configure(grpc::ServerBuilder& builder, engine::Engine& engine, const Options& options) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(engine.inbox().max_message_bytes()));
  // The backstop for what the inbox cannot hold back. Past it, gRPC resets calls of its own choice.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(std::max(engine.host_pool().capacity(), 64_MiB)));
  // A compressed message is inflated before any limit applies to it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // Otherwise a second server on the same port would quietly take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Notices a peer that vanished in mid-call, and lets clients do the same.
  const auto ping_ms = static_cast<int>(options.peer_timeout.count() / 3);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, ping_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, ping_ms);
  // Recent versions of gRPC go by this one, which no public header names.
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", ping_ms);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(engine::Engine& engine, Options options)
      : engine_(engine),
        options_(std::move(options)),
        site_{.inbox = engine.inbox(),
              .host_pool = engine.host_pool(),
              .peer_timeout = options_.peer_timeout,
              .on_report = options_.on_report},
        tensors_(engine, site_.activity),
        residents_(engine),
        on_lost_(engine.lost(), [this] { unhealthy_.request_stop(); }) {
    const auto unary = [&](const char* name, auto handle, auto& service) -> Method& {
      return site_.Add(kService, UnaryMethod(name, std::bind_front(handle, &service)));
    };
    unary("Evaluate", &TensorService::Evaluate, tensors_).takes_tensors = true;
    unary("Describe", &TensorService::Describe, tensors_);
    unary("ListOps", &TensorService::ListOps, tensors_);
    unary("GetServerInfo", &TensorService::GetServerInfo, tensors_);
    unary("Allocate", &ResidentService::Allocate, residents_);
    unary("Upload", &ResidentService::Upload, residents_).takes_tensors = true;
    unary("Download", &ResidentService::Download, residents_);
    unary("Renew", &ResidentService::Renew, residents_);
    unary("Release", &ResidentService::Release, residents_);
    unary("ListTensors", &ResidentService::ListTensors, residents_);
    site_.Add(kService, StreamMethod("EvaluateStream",
                                     std::bind_front(&TensorService::NewEvaluateStream, &tensors_),
                                     MostUnansweredBytes(site_)));
    AddInferenceService(site_, engine, unhealthy_.get_token());
    AddHealthService(site_, unhealthy_.get_token());
    AddReflectionService(site_);
  }

  ~GrpcServer() override { Stop(); }

  absl::Status Start() {
    TW_ASSIGN_OR_RETURN(Address address, Address::Parse(options_.listen));
    // gRPC would replace the socket file, and leave its server running out of reach.
    if (address.IsLiveUnixSocket()) return CannotListen("another server is listening there");
    TW_RETURN_IF_ERROR(SetUpAccess(address));

    wire::KeepGrpcRunning();
    grpc::ServerBuilder builder;
    Configure(builder, engine_, options_);
    builder.AddListeningPort(options_.listen, credentials_, &address.port);
    builder.RegisterAsyncGenericService(&site_.service);
    queue_ = builder.AddCompletionQueue();
    site_.queue = queue_.get();
    server_ = builder.BuildAndStart();
    pollers_.emplace("tw-rpc", *queue_,
                     options_.threads > 0 ? options_.threads : std::clamp(UsableCores() / 2, 2, 8),
                     options_.spin, wire::Pollers::Handlers::kBrief);
    if (server_ == nullptr) return CannotListen("it is in use, or not an address of this machine");
    address_ = address.ToString();

    // A call that finds no open request waits in gRPC for one.
    constexpr int kOpenRequests = 128;
    for (int i = 0; i < kOpenRequests; ++i) Call::Serve(site_);
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }
  const Activity& activity() const override { return site_.activity; }
  bool healthy() const override { return !unhealthy_.stop_requested(); }
  void DropHealth() override { unhealthy_.request_stop(); }

  void Stop() override {
    constexpr std::chrono::milliseconds kTimeToSayWhy{500};
    unhealthy_.request_stop();
    if (server_ == nullptr || !site_.draining.request_stop()) return;
    const bool lost = engine_.lost().stop_requested();
    server_->Shutdown(std::chrono::system_clock::now() +
                      (lost ? kTimeToSayWhy : options_.shutdown_grace));
    site_.calls.Wait();
  }

 private:
  absl::Status SetUpAccess(const Address& address) {
    if (!options_.tls_cert.empty()) {
      TW_ASSIGN_OR_RETURN(credentials_, NewTlsCredentials({options_.tls_cert, options_.tls_key,
                                                           options_.tls_client_ca}));
    }
    if (options_.token_file.empty()) return absl::OkStatus();
    TW_RETURN_IF_ERROR(Within("--token-file", tokens_.Start(options_.token_file)));
    site_.authenticate = std::bind_front(&Tokens::Authenticate, &tokens_);
    if (options_.tls_cert.empty() && !address.IsLocal()) {
      server::Log(server::LogLevel::kWarning,
                  "without --tls-cert, anyone who can watch the network can read the tokens");
    }
    return absl::OkStatus();
  }

  absl::Status CannotListen(const char* why) const {
    return absl::FailedPreconditionError(
        absl::StrFormat("cannot listen on %s: %s", options_.listen, why));
  }

  engine::Engine& engine_;
  const Options options_;
  Tokens tokens_;
  std::shared_ptr<grpc::ServerCredentials> credentials_ = grpc::InsecureServerCredentials();
  Site site_;
  TensorService tensors_;
  ResidentService residents_;
  std::stop_source unhealthy_;
  const std::stop_callback<std::function<void()>> on_lost_;
  std::string address_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<wire::Pollers> pollers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(engine::Engine& engine,
                                                      const Options& options) {
  auto server = std::make_unique<GrpcServer>(engine, options);
  TW_RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace tensorwire::rpc
