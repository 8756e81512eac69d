#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <thread>

namespace tensorwire::testing {
namespace {

namespace fs = std::filesystem;

fs::path BinaryDirectory() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string ReadFile(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string SourcePath(const std::string& relative) {
  const fs::path bundled = BinaryDirectory().parent_path() / "share";
  return (fs::exists(bundled) ? bundled : fs::path(TENSORWIRE_SOURCE_DIR)) / relative;
}

std::string ProgramPath(const std::string& name) { return BinaryDirectory() / name; }

TempDirectory::TempDirectory() {
  std::string name = fs::temp_directory_path() / "tensorwire-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

TempDirectory::~TempDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Process::Process(const std::string& name, const std::vector<std::string>& args,
                 const std::vector<std::string>& env) {
  const bool ours = name.find('/') == std::string::npos;
  std::vector<std::string> argv = {ours ? ProgramPath(name) : name};
  argv.insert(argv.end(), args.begin(), args.end());
  std::vector<std::string> envp = env;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("TENSORWIRE_")) envp.emplace_back(*entry);
  }
  envp.emplace_back("TENSORWIRE_KERNEL_CACHE=off");  // An earlier entry, from `env`, wins.

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, (logs_.path() / "out").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, (logs_.path() / "err").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawn(&pid_, argv[0].c_str(), &files, nullptr, Pointers(argv).data(),
                                Pointers(envp).data());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::runtime_error("cannot run " + argv[0] + ": " + std::strerror(error));
}

Process::~Process() {
  Signal(SIGKILL);
  Reap(0);
}

void Process::Signal(int signal) const {
  if (!exit_code_) kill(pid_, signal);
}

bool Process::Reap(int flags) {
  int status = 0;
  if (!exit_code_ && waitpid(pid_, &status, flags) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_code_.has_value();
}

Outcome Process::Wait() {
  Reap(0);
  return {exit_code_.value_or(-1), ReadFile(logs_.path() / "out"), ReadFile(logs_.path() / "err")};
}

std::optional<std::string> Process::WaitForLog(const std::string& text) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (std::chrono::steady_clock::now() < deadline) {
    const bool ended = Reap(WNOHANG);
    const std::string log = ReadFile(logs_.path() / "err");
    const std::size_t found = log.find(text);
    if (const std::size_t end = log.find('\n', found); end != std::string::npos) {
      return log.substr(found + text.size(), end - found - text.size());
    }
    if (ended) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return std::nullopt;
}

Outcome RunProgram(const std::string& name, const std::vector<std::string>& args,
                   const std::vector<std::string>& env) {
  return Process(name, args, env).Wait();
}

ServerProcess::ServerProcess(const std::vector<std::string>& args)
    : Process("tensorwire-server", args, {"TENSORWIRE_LISTEN=127.0.0.1:0"}) {
  const std::optional<std::string> address = WaitForLog("listening on ");
  if (!address) {
    Signal(SIGKILL);
    throw std::runtime_error("the server did not start:\n" + Wait().err);
  }
  address_ = *address;
}

}  // namespace tensorwire::testing
