#include "server/monitor/http_server.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <deque>
#include <string_view>
#include <utility>

#include "core/sockets.h"
#include "core/status.h"

namespace tensorwire::monitor {

// One listening socket, served by one thread that never waits for a peer.
class HttpServer::Daemon {
 public:
  Daemon(Descriptor socket, const Pages& pages)
      : pages_(pages),
        daemon_(MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr,
                                 &Answer, this, MHD_OPTION_LISTEN_SOCKET, socket.Release(),
                                 MHD_OPTION_CONNECTION_LIMIT, kMostConnections,
                                 MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,
                                 MHD_OPTION_NOTIFY_CONNECTION, &Track, this, MHD_OPTION_END)) {}
  Daemon(const Daemon&) = delete;
  ~Daemon() {
    if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
  }

  bool started() const { return daemon_ != nullptr; }

 private:
  static constexpr unsigned kMostConnections = 48;
  static constexpr unsigned kIdleSeconds = 10;

  static MHD_Result Answer(void* self, MHD_Connection* connection, const char* path,
                           const char* method, const char* /*version*/, const char* /*body*/,
                           std::size_t* /*body_bytes*/, void** /*state*/) {
    const Pages& pages = static_cast<Daemon*>(self)->pages_;
    Page page{404, "not found\n"};
    if (const auto found = pages.find(path); found != pages.end()) {
      const std::string_view verb = method;
      page = verb == "GET" || verb == "HEAD" ? found->second() : Page{405, "use GET\n"};
    }
    MHD_Response* const response =
        MHD_create_response_from_buffer(page.text.size(), page.text.data(), MHD_RESPMEM_MUST_COPY);
    if (response == nullptr) return MHD_NO;
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, "Connection", "close");
    const MHD_Result queued = MHD_queue_response(connection, page.status, response);
    MHD_destroy_response(response);
    return queued;
  }

  // Near the limit the oldest connection gives way, so that idle ones never keep a probe waiting.
  static void Track(void* self, MHD_Connection* connection, void** /*state*/,
                    MHD_ConnectionNotificationCode event) {
    std::deque<MHD_Connection*>& open = static_cast<Daemon*>(self)->open_;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
      std::erase(open, connection);
      return;
    }
    open.push_back(connection);
    if (open.size() <= kMostConnections * 3 / 4) return;
    shutdown(MHD_get_connection_info(open.front(), MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
             SHUT_RDWR);
    open.pop_front();
  }

  const Pages& pages_;
  std::deque<MHD_Connection*> open_;  // Oldest first.
  MHD_Daemon* const daemon_;
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& listen,
                                                              Pages pages) {
  TW_ASSIGN_OR_RETURN(Address address, Address::Parse(listen));
  TW_ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, ListenOn(address));
  std::unique_ptr<HttpServer> server(new HttpServer);
  server->pages_ = std::move(pages);
  server->address_ = address.ToString();
  for (Descriptor& socket : sockets) {
    server->daemons_.push_back(std::make_unique<Daemon>(std::move(socket), server->pages_));
    if (!server->daemons_.back()->started())
      return absl::InternalError("cannot start serving HTTP on " + listen);
  }
  return server;
}

HttpServer::HttpServer() = default;
HttpServer::~HttpServer() = default;

}  // namespace tensorwire::monitor
