#include "server/rpc/server.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <tensorwire/v1/service.grpc.pb.h>

#include "core/address.h"
#include "core/memory.h"
#include "core/status.h"
#include "core/wire/pollers.h"
#include "server/rpc/drivers.h"
#include "server/rpc/health_service.h"
#include "server/rpc/resident_service.h"
#include "server/rpc/tensor_service.h"

namespace tensorwire::rpc {
namespace {

using Api = v1::TensorService;

// The service, with each of `Methods` wrapped around it.
template <template <class> class... Methods>
struct With : Api::Service {};
template <template <class> class First, template <class> class... Rest>
struct With<First, Rest...> : First<With<Rest...>> {};

using Generated =
    With<Api::WithRawMethod_Evaluate, Api::WithRawMethod_EvaluateStream,
         Api::WithRawMethod_Describe, Api::WithRawMethod_Allocate, Api::WithRawMethod_Upload,
         Api::WithRawMethod_Download, Api::WithRawMethod_Renew, Api::WithRawMethod_Release,
         Api::WithRawMethod_ListTensors, Api::WithRawMethod_ListOps,
         Api::WithRawMethod_GetServerInfo>;

void Configure(grpc::ServerBuilder& builder, std::size_t max_message_bytes) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_message_bytes));
  // A compressed message is inflated before any limit applies to it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // Otherwise a second server on the same port would quietly take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Notices a peer that vanished in mid-call, and lets clients do the same.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(engine::Engine& engine, Options options)
      : options_(std::move(options)),
        handlers_(engine),
        residents_(engine, handlers_.max_message_bytes()),
        unary_methods_{
            Unary("Evaluate", &Generated::RequestEvaluate, &TensorService::Evaluate),
            Unary("Describe", &Generated::RequestDescribe, &TensorService::Describe),
            Unary("Allocate", &Generated::RequestAllocate, &ResidentService::Allocate),
            Unary("Upload", &Generated::RequestUpload, &ResidentService::Upload),
            Unary("Download", &Generated::RequestDownload, &ResidentService::Download),
            Unary("Renew", &Generated::RequestRenew, &ResidentService::Renew),
            Unary("Release", &Generated::RequestRelease, &ResidentService::Release),
            Unary("ListTensors", &Generated::RequestListTensors, &ResidentService::ListTensors),
            Unary("ListOps", &Generated::RequestListOps, &TensorService::ListOps),
            Unary("GetServerInfo", &Generated::RequestGetServerInfo,
                  &TensorService::GetServerInfo)},
        stream_method_{std::bind_front(&Generated::RequestEvaluateStream, &generated_),
                       std::bind_front(&TensorService::NewEvaluateStream, &handlers_),
                       std::min(64_MiB, engine.host_pool().capacity() / 8)} {}

  ~GrpcServer() override {
    health_.StopServing();
    if (server_ != nullptr) {
      server_->Shutdown(std::chrono::system_clock::now() + options_.shutdown_grace);
    }
    calls_.Wait();
  }

  absl::Status Start() {
    TW_ASSIGN_OR_RETURN(Address address, Address::Parse(options_.listen));
    // gRPC would replace the socket file, and leave its server running out of reach.
    if (address.IsLiveUnixSocket()) return CannotListen("another server is listening there");
    static std::once_flag reflection;
    std::call_once(reflection, grpc::reflection::InitProtoReflectionServerBuilderPlugin);

    grpc::ServerBuilder builder;
    Configure(builder, handlers_.max_message_bytes());
    builder.AddListeningPort(options_.listen, grpc::InsecureServerCredentials(), &address.port);
    builder.RegisterService(&generated_);
    builder.RegisterService(&health_.service());
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    pollers_.emplace("tw-rpc", *queue_,
                     options_.threads > 0 ? options_.threads : std::clamp(UsableCores() / 2, 2, 8),
                     options_.spin);
    if (server_ == nullptr) return CannotListen("it is in use, or not an address of this machine");
    address_ = address.ToString();

    const Site site{*queue_, calls_};
    // A call that finds no open request waits in gRPC for one.
    constexpr int kOpenRequests = 64;
    for (int i = 0; i < kOpenRequests; ++i) {
      for (const UnaryMethod& method : unary_methods_) ServeUnary(site, method);
    }
    ServeStream(site, stream_method_);
    health_.Serve(site);
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  template <class Handler, class Service>
  UnaryMethod Unary(const char* name, auto accept, Handler Service::* handle) {
    Service* const service = std::get<Service*>(std::tuple(&handlers_, &residents_));
    return {name, std::bind_front(accept, &generated_), std::bind_front(handle, service)};
  }

  absl::Status CannotListen(const char* why) const {
    return absl::FailedPreconditionError(
        absl::StrFormat("cannot listen on %s: %s", options_.listen, why));
  }

  const Options options_;
  Generated generated_;
  TensorService handlers_;
  ResidentService residents_;
  HealthService health_;
  const std::vector<UnaryMethod> unary_methods_;
  const StreamMethod stream_method_;
  std::string address_;
  WaitGroup calls_;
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
