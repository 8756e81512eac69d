// One gRPC call over loopback, frame by frame, for tests that decide when each is read or written.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorwire::testing {

// Each write is false if the connection has been reset.
class Http2Client {
 public:
  static constexpr std::size_t kMessagePrefixBytes = 5;

  struct Frame {
    enum Type : std::uint8_t {
      kData = 0,
      kHeaders = 1,
      kSettings = 4,
      kPing = 6,
      kGoAway = 7,
      kWindowUpdate = 8
    };
    Type type;
    std::uint8_t flags = 0;
    std::string payload = {};
  };

  // By default its receive buffer is small, so most of a response waits in the server's socket.
  explicit Http2Client(const std::string& address, int buffer_bytes = 1 << 16);
  Http2Client(const Http2Client&) = delete;
  ~Http2Client();

  // Opens the connection, with no call.
  bool Greet() const;
  bool Ping() const;
  // Opens the connection, and the call.
  bool Begin(std::string_view method) const;
  // The call's one message. It must fit one frame of 16 KiB.
  bool Send(const std::string& message) const;
  bool WidenWindow(std::size_t bytes) const;

  // Acknowledges settings and pings. Nothing at the end of the connection.
  std::optional<Frame> Read() const;

 private:
  bool Write(const Frame& frame) const;
  bool WriteBytes(std::string_view bytes) const;
  bool ReadBytes(std::string& bytes) const;

  const int socket_;
};

}  // namespace tensorwire::testing
