// Running the project's programs. They are looked for beside the running binary.

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tensorwire::testing {

// A file of the source tree, or its copy if this is a bundle.
std::string SourcePath(const std::string& relative);

// One of the project's programs.
std::string ProgramPath(const std::string& name);

// Removed, with all in it, when this is destroyed.
class TempDirectory {
 public:
  TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  ~TempDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

struct Outcome {
  int exit_code = 0;  // 128 + the signal, if one ended it.
  std::string out;
  std::string err;
};

// A child process, killed if it is still running when this is destroyed. It inherits the
// environment without its TENSORWIRE_ variables, and with the NAME=VALUE entries of `env`. A
// server has no kernel cache unless it is given one, so that it never uses the developer's.
class Process {
 public:
  // A name with no slash is one of the project's programs.
  Process(const std::string& name, const std::vector<std::string>& args,
          const std::vector<std::string>& env = {});
  Process(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  Outcome Wait();

  // The rest of the first line of standard error that contains `text`, once there is one. Nothing
  // if the process ends first, or a minute passes.
  std::optional<std::string> WaitForLog(const std::string& text);

 private:
  bool Reap(int flags);

  TempDirectory logs_;
  pid_t pid_;
  std::optional<int> exit_code_;
};

Outcome RunProgram(const std::string& name, const std::vector<std::string>& args,
                   const std::vector<std::string>& env = {});

// A tensorwire-server that is ready for calls. Unless `args` say otherwise, it listens on a free
// loopback port. Throws if it does not start.
class ServerProcess : public Process {
 public:
  explicit ServerProcess(const std::vector<std::string>& args = {"--backend", "cpu"});

  const std::string& address() const { return address_; }

 private:
  std::string address_;
};

}  // namespace tensorwire::testing
