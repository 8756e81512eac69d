#include "client/cli/common/client_flags.h"

#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <utility>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <absl/strings/str_format.h>

#include "access/user_secret.h"
#include "client/cli/common/duration.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

// CLI11 takes an empty variable for an unset one, which would quietly turn TLS or the token off.
void RefuseEmptyVariables(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const std::string& variable = option->get_envname();
    if (variable != "TENSORWIRE_TOKEN_FILE" && !variable.starts_with("TENSORWIRE_TLS")) continue;
    const char* value = std::getenv(variable.c_str());
    if (option->count() == 0 && value != nullptr && *value == '\0') {
      throw CLI::ValidationError(variable, "it is set but empty; give it a value, or unset it");
    }
  }
}

}  // namespace

void ClientFlags::AddTo(CLI::App& app) {
  app.fallthrough();
  app.add_option(
         "--server", server,
         absl::StrFormat("HOST:PORT or unix:PATH of each replica (default %s)", kDefaultServer))
      ->type_name("ADDR[,ADDR...]")
      ->envname("TENSORWIRE_SERVER")
      ->take_last();

  const auto set_timeout = [this](const std::string& text) {
    const absl::StatusOr<std::chrono::nanoseconds> parsed = ParseDuration(text);
    if (!parsed.ok()) {
      throw CLI::ValidationError("--timeout", std::string(parsed.status().message()));
    }
    timeout = *parsed;
  };
  app.add_option_function<std::string>("--timeout", set_timeout,
                                       "Give up after this long: seconds, or like 500ms or 2m")
      ->type_name("TIME")
      ->take_last();

  const auto add = [&](const char* name, const char* type, const char* variable, std::string& value,
                       const char* help) {
    // An unset shell variable must not quietly turn TLS off.
    const auto filled = [](const std::string& text) {
      return std::string(text.empty() ? "it is empty" : "");
    };
    return app.add_option(name, value, help)
        ->type_name(type)
        ->envname(variable)
        ->check(filled)
        ->take_last();
  };
  add("--token-file", "FILE", "TENSORWIRE_TOKEN_FILE", token_file, "Has the bearer token to send");
  app.add_flag("--tls", use_tls,
               "Use TLS, trusting the system's authorities; any --tls-* implies it")
      ->envname("TENSORWIRE_TLS");
  add("--tls-ca", "FILE", "TENSORWIRE_TLS_CA", tls.ca_file, "Trust only these authorities");
  CLI::Option* cert = add("--tls-cert", "FILE", "TENSORWIRE_TLS_CERT", tls.cert_file,
                          "This client's certificate, for mutual TLS");
  cert->needs(
      add("--tls-key", "FILE", "TENSORWIRE_TLS_KEY", tls.key_file, "Its private key")->needs(cert));
  add("--tls-server-name", "NAME", "TENSORWIRE_TLS_SERVER_NAME", tls.server_name,
      "The name in the server's certificate, if it is not the host of --server");
  app.add_flag("--allow-cleartext-tokens", allow_cleartext_tokens,
               "Send the token beyond this machine without TLS: something else encrypts the link")
      ->envname("TENSORWIRE_ALLOW_CLEARTEXT_TOKENS");
  app.parse_complete_callback([&app] { RefuseEmptyVariables(app); });
}

Client ClientFlags::MakeClient(ClientOptions options) const {
  if (timeout) options.timeout = timeout;
  if (!token_file.empty()) options.token_file = token_file;
  options.allow_cleartext_tokens = allow_cleartext_tokens;
  if (use_tls || !tls.ca_file.empty() || !tls.cert_file.empty() || !tls.server_name.empty()) {
    options.tls = tls;
  }
  return Client(server, options);
}

absl::StatusOr<Client> ClientFlags::MakeUsersClient(ClientOptions options) const {
  TW_ASSIGN_OR_RETURN(const std::string secret, access::UserSecret());
  options.maker_secret = access::MakerSecret(secret);
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, HOST_NAME_MAX);
  options.home_key = absl::StrFormat("%d@%s", getuid(), host);
  return MakeClient(std::move(options));
}

}  // namespace tensorwire::cli
