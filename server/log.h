// The server's log, on standard error. Thread-safe.

#pragma once

#include <string_view>

namespace tensorwire::server {

enum class LogLevel { kDebug, kInfo, kWarning, kError };
enum class LogFormat { kText, kJson };

// Call it before any thread logs. Without it, the log is text from kInfo up.
void ConfigureLog(LogLevel least, LogFormat format);

bool IsLogged(LogLevel level);

// One line, whatever the message holds.
void Log(LogLevel level, std::string_view message, std::string_view request_id = {});

}  // namespace tensorwire::server
