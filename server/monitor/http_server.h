#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace tensorwire::monitor {

// Serves a few pages of plain text over plain HTTP, on threads of its own.
class HttpServer {
 public:
  struct Page {
    int status;
    std::string text;
  };
  using Pages = std::map<std::string, std::function<Page()>>;  // By path.

  // `listen` is "HOST:PORT". Port 0 takes a free one.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& listen, Pages pages);
  ~HttpServer();

  const std::string& address() const { return address_; }

 private:
  class Daemon;

  HttpServer();

  Pages pages_;
  std::string address_;
  std::vector<std::unique_ptr<Daemon>> daemons_;
};

}  // namespace tensorwire::monitor
