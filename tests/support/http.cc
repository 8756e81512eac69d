#include "tests/support/http.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <sstream>

namespace tensorwire::testing {

bool ConnectToLoopback(int socket, const std::string& address) {
  const auto port = static_cast<std::uint16_t>(std::stoi(address.substr(address.rfind(':') + 1)));
  const sockaddr_in peer{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  return connect(socket, reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0;
}

HttpResponse HttpGet(const std::string& address, const std::string& path) {
  const std::string request = "GET " + path + " HTTP/1.0\r\n\r\n";
  std::string response;
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  if (ConnectToLoopback(connection, address) &&
      send(connection, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = read(connection, buffer.data(), buffer.size())) > 0;) {
      response.append(buffer.data(), count);
    }
  }
  close(connection);
  const std::size_t headers = response.find("\r\n\r\n");
  if (headers == std::string::npos) return {};
  return {std::stoi(response.substr(response.find(' '))), response.substr(headers + 4)};
}

std::map<std::string, double> ScrapeMetrics(const std::string& address) {
  std::map<std::string, double> samples;
  std::istringstream lines(HttpGet(address, "/metrics").body);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t space = line.rfind(' ');
    samples[line.substr(0, space)] = std::stod(line.substr(space));
  }
  return samples;
}

}  // namespace tensorwire::testing
