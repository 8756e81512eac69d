#pragma once

#include <map>
#include <string>

namespace tensorwire::testing {

struct HttpResponse {
  int status = 0;  // 0 if there was no answer.
  std::string body;
};

// Here and below, `address` is "127.0.0.1:PORT".
bool ConnectToLoopback(int socket, const std::string& address);

HttpResponse HttpGet(const std::string& address, const std::string& path);

// The samples on /metrics, by their names with labels, as in `tensorwire_executors{lane="small"}`.
std::map<std::string, double> ScrapeMetrics(const std::string& address);

}  // namespace tensorwire::testing
