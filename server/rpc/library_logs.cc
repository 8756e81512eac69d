#include "server/rpc/library_logs.h"

#include <chrono>
#include <string>
#include <string_view>

#include <google/protobuf/stubs/common.h>

// Releases since 2023 log through Abseil.
#if GOOGLE_PROTOBUF_VERSION >= 4'022'000
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

#include "core/mutex.h"
#include "server/log.h"

namespace tensorwire::rpc {
namespace {

// The last words before an abort are never dropped.
void Relay(std::string_view line, bool is_fatal) {
  if (is_fatal) {
    server::Log(server::LogLevel::kError, "gRPC: " + std::string(line));
    return;
  }
  constexpr int kMostInASecond = 10;
  static Mutex mutex;
  static std::chrono::steady_clock::time_point second_ends ABSL_GUARDED_BY(mutex);
  static int lines ABSL_GUARDED_BY(mutex) = 0;

  const MutexLock lock(mutex);
  if (const auto now = std::chrono::steady_clock::now(); now >= second_ends) {
    second_ends = now + std::chrono::seconds(1);
    lines = 0;
  }
  if (++lines <= kMostInASecond)
    server::Log(server::LogLevel::kWarning, "gRPC: " + std::string(line));
}

}  // namespace

#if GOOGLE_PROTOBUF_VERSION >= 4'022'000
void CaptureLibraryLogs() {
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      Relay(entry.text_message(), entry.log_severity() == absl::LogSeverity::kFatal);
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);
}
#else
void CaptureLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    const std::string_view line = entry->message;
    Relay(line, line.starts_with("assertion failed") || line.starts_with("ASSERTION FAILED"));
  });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char* /*file*/, int /*line*/,
         const std::string& text) { Relay(text, level == google::protobuf::LOGLEVEL_FATAL); });
}
#endif

}  // namespace tensorwire::rpc
