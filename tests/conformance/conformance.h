#pragma once

#include <optional>

#include <tensorwire/client.h>

#include "tests/support/local.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {

// The product as a client sees it, through real gRPC. The parameter names the backend.
class Conformance : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Backend>> backend = NewBackend(GetParam());
    TW_SKIP_WITHOUT_GPU(backend.status());
    served_.emplace(*std::move(backend));
    client_ = Client(served_->address);
    chunking_client_ = Client(served_->address, {.connections = 3, .chunk_bytes = 16_KiB});
  }

  Tensor Evaluate(const std::string& program, const std::vector<Input>& inputs) const {
    return std::move(client_.Evaluate(program, inputs).value().outputs.at(0));
  }

  std::optional<Served> served_;
  Client client_;
  Client chunking_client_;  // Cuts even modest calls into chunks.
};

}  // namespace tensorwire::testing
