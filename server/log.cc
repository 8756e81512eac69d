#include "server/log.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include "core/mutex.h"

namespace tensorwire::server {
namespace {

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

struct Output {
  Output(LogLevel least, LogFormat wanted) : format(wanted) {
    logger.set_level(ToSpdlog(least));
    logger.set_pattern(format == LogFormat::kJson
                           ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%v})"
                           : "%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  }

  LogFormat format;
  spdlog::logger logger{"tensorwire", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
};

Output& TheOutput() {
  // Never destroyed, because gRPC's threads may log while the process exits.
  static Output& output = *new Output(LogLevel::kInfo, LogFormat::kText);
  return output;
}

// Printable ASCII, which is safe on a terminal and, for JSON, between quotes.
std::string Escaped(std::string_view text, LogFormat format) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (format == LogFormat::kJson && (c == '"' || c == '\\')) escaped += '\\';
    escaped += absl::ascii_isprint(byte) ? std::string(1, c) : absl::StrFormat("\\u%04x", byte);
  }
  return escaped;
}

void Write(LogLevel level, std::string_view message, std::string_view request_id) {
  auto& [format, logger] = TheOutput();
  const std::string id = Escaped(request_id, format);
  std::string line = Escaped(message, format);
  if (format == LogFormat::kJson) {
    line = absl::StrFormat(R"(%s"message":"%s")",
                           id.empty() ? "" : R"("request_id":")" + id + "\",", line);
  } else if (!id.empty()) {
    line = absl::StrFormat("[%s] %s", id, line);
  }
  logger.log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace

void ConfigureLog(LogLevel least, LogFormat format) { TheOutput() = Output(least, format); }

bool IsLogged(LogLevel level) { return TheOutput().logger.should_log(ToSpdlog(level)); }

void Log(LogLevel level, std::string_view message, std::string_view request_id) {
  constexpr int kPatienceMillis = 1000;
  static Mutex mutex;
  static std::int64_t dropped ABSL_GUARDED_BY(mutex) = 0;
  if (!IsLogged(level)) return;
  // If the log's reader has stalled, the first line waits a second for it. Later lines are dropped
  // without waiting.
  const MutexLock lock(mutex);
  pollfd output{STDERR_FILENO, POLLOUT};
  if (poll(&output, 1, dropped > 0 ? 0 : kPatienceMillis) == 0) {
    ++dropped;
    return;
  }
  if (dropped > 0) {
    Write(LogLevel::kWarning,
          absl::StrFormat("dropped %d lines while the log was not being read", dropped), "");
    dropped = 0;
  }
  Write(level, message, request_id);
}

}  // namespace tensorwire::server
