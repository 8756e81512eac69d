#pragma once

#include "server/engine/engine.h"
#include "server/rpc/calls/drivers.h"

namespace tensorwire::rpc {

// The handlers that make, move, list and end resident tensors.
class ResidentService {
 public:
  explicit ResidentService(engine::Engine& engine) : engine_(engine), store_(engine.tensors()) {}

  Reply Allocate(Exchange& exchange);
  Reply Upload(Exchange& exchange);
  Reply Download(Exchange& exchange);
  Reply Renew(Exchange& exchange);
  Reply Release(Exchange& exchange);
  Reply ListTensors(Exchange& exchange);

 private:
  engine::Engine& engine_;
  engine::TensorStore& store_;
};

}  // namespace tensorwire::rpc
