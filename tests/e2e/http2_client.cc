#include "tests/e2e/http2_client.h"

#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>

#include "tests/support/http.h"

namespace tensorwire::testing {
namespace {

constexpr std::uint8_t kAck = 1;
constexpr std::uint8_t kEndStream = 1;
constexpr std::uint8_t kEndHeaders = 4;

std::string BigEndian(std::size_t value, std::size_t bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

// A literal in HPACK. Both parts have under 127 bytes.
std::string HeaderField(std::string_view name, std::string_view value) {
  return BigEndian(name.size(), 2).append(name).append(BigEndian(value.size(), 1)).append(value);
}

}  // namespace

Http2Client::Http2Client(const std::string& address, int buffer_bytes)
    : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  setsockopt(socket_, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof(buffer_bytes));
  if (!ConnectToLoopback(socket_, address)) {
    close(socket_);
    throw std::runtime_error("cannot connect to " + address);
  }
}

Http2Client::~Http2Client() { close(socket_); }

bool Http2Client::Greet() const {
  constexpr std::size_t kInitialWindowSetting = 4;
  constexpr std::size_t kWindowBytes = 1 << 24;
  const std::string settings = BigEndian(kInitialWindowSetting, 2) + BigEndian(kWindowBytes, 4);
  return WriteBytes("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") && Write({Frame::kSettings, 0, settings}) &&
         WidenWindow(kWindowBytes);
}

bool Http2Client::Ping() const { return Write({Frame::kPing, 0, BigEndian(0, 8)}); }

bool Http2Client::Begin(std::string_view method) const {
  const std::string headers = HeaderField(":method", "POST") + HeaderField(":scheme", "http") +
                              HeaderField(":path", method) + HeaderField(":authority", "test") +
                              HeaderField("content-type", "application/grpc") +
                              HeaderField("te", "trailers");
  return Greet() && Write({Frame::kHeaders, kEndHeaders, headers});
}

bool Http2Client::Send(const std::string& message) const {
  return Write(
      {Frame::kData, kEndStream, BigEndian(message.size(), kMessagePrefixBytes) + message});
}

bool Http2Client::WidenWindow(std::size_t bytes) const {
  return Write({Frame::kWindowUpdate, 0, BigEndian(bytes, 4)});
}

std::optional<Http2Client::Frame> Http2Client::Read() const {
  std::string header(9, '\0');
  if (!ReadBytes(header)) return std::nullopt;
  const auto byte = [&](std::size_t i) { return static_cast<std::uint8_t>(header[i]); };
  const std::size_t length = (((byte(0) * 256U) + byte(1)) * 256U) + byte(2);
  Frame frame{static_cast<Frame::Type>(byte(3)), byte(4), std::string(length, '\0')};
  if (!ReadBytes(frame.payload)) return std::nullopt;
  if (frame.type == Frame::kSettings && frame.flags != kAck) Write({Frame::kSettings, kAck});
  if (frame.type == Frame::kPing) Write({Frame::kPing, kAck, frame.payload});
  return frame;
}

bool Http2Client::Write(const Frame& frame) const {
  const std::size_t stream = frame.type == Frame::kData || frame.type == Frame::kHeaders ? 1 : 0;
  return WriteBytes(BigEndian(frame.payload.size(), 3) + BigEndian(frame.type, 1) +
                    BigEndian(frame.flags, 1) + BigEndian(stream, 4) + frame.payload);
}

bool Http2Client::WriteBytes(std::string_view bytes) const {
  return send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool Http2Client::ReadBytes(std::string& bytes) const {
  return bytes.empty() ||
         recv(socket_, bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes);
}

}  // namespace tensorwire::testing
