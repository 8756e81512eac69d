#include "server/monitor/http_server.h"

#include <civetweb.h>

#include <array>
#include <utility>

#include "core/address.h"
#include "core/status.h"

namespace tensorwire::monitor {
namespace {

// Takes every request, so that the library never looks for a file or a script.
int Answer(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const auto& pages = *static_cast<const HttpServer::Pages*>(request.user_data);
  const std::string method = request.request_method;
  const auto found = pages.find(request.local_uri != nullptr ? request.local_uri : "");
  HttpServer::Page page{404, "not found\n"};
  if (found != pages.end()) {
    page =
        method == "GET" || method == "HEAD" ? found->second() : HttpServer::Page{405, "use GET\n"};
  }
  const std::string response = absl::StrFormat(
      "HTTP/1.1 %d %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: %d\r\nConnection: close\r\n\r\n%s",
      page.status, mg_get_response_code_text(connection, page.status), page.text.size(),
      method == "HEAD" ? "" : page.text);
  mg_write(connection, response.data(), response.size());
  return page.status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& listen,
                                                              Pages pages) {
  TW_ASSIGN_OR_RETURN(Address address, Address::Parse(listen));
  std::unique_ptr<HttpServer> server(new HttpServer);
  server->pages_ = std::move(pages);
  mg_callbacks callbacks{};
  callbacks.begin_request = &Answer;
  auto options = std::to_array<const char*>({"listening_ports", listen.c_str(), "num_threads", "4",
                                             "request_timeout_ms", "2000", nullptr});
  server->context_ = mg_start(&callbacks, &server->pages_, options.data());
  mg_server_port port{};
  if (server->context_ == nullptr || mg_get_server_ports(server->context_, 1, &port) != 1) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "cannot listen on %s: it is in use, or not an address of this machine", listen));
  }
  address.port = port.port;
  server->address_ = address.ToString();
  return server;
}

HttpServer::~HttpServer() {
  if (context_ != nullptr) mg_stop(context_);
}

}  // namespace tensorwire::monitor
