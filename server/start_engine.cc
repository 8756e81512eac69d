#include "server/start_engine.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/status.h"
#include "kernels/lang/build_program.h"
#include "server/log.h"

namespace tensorwire::server {
namespace {

Task<absl::Status> RunTrialKernel(engine::Engine& engine) {
  constexpr std::array<float, 4> kInput = {-1, 0, 3, 10};
  constexpr std::array<float, 4> kRight = {0.5, 1, 8, 1024};
  const lang::Source source{"exp2(x)", {{"x", DType::kFloat32}}};
  const std::array<plan::Argument, 1> arguments = {plan::TensorArgument{{std::ssize(kInput)}}};
  const std::array<std::size_t, 1> sizes = {sizeof(kInput)};
  TW_CO_ASSIGN_OR_RETURN(const ir::Program program, lang::BuildProgram(source));
  TW_CO_ASSIGN_OR_RETURN(plan::Plan plan, plan::Lower(program, arguments, sizes));

  const engine::CallContext context;
  Task<absl::StatusOr<engine::Job>> admission = engine.Admit(std::move(plan), context);
  TW_CO_ASSIGN_OR_RETURN(const engine::Job job, co_await admission);
  std::memcpy(job.buffers.front().data.get(), kInput.data(), sizeof(kInput));
  const absl::StatusOr<engine::JobTimes> times = co_await engine.Run(job, context);
  TW_CO_RETURN_IF_ERROR(times.status());
  const engine::Buffer& result = job.buffers[job.plan.outputs.front().buffer];
  if (std::ranges::equal(result.bytes(), std::as_bytes(std::span(kRight))))
    co_return absl::OkStatus();
  co_return absl::InternalError("its result is wrong");
}

absl::StatusOr<std::unique_ptr<engine::Engine>> StartOn(const Backends::Factory& factory,
                                                        const Config& config) {
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, factory(config));
  engine::Options options = config.engine;
  options.environment.warn = [](std::string_view message) { Log(LogLevel::kWarning, message); };
  return engine::Engine::Create(std::move(backend), options);
}

absl::StatusOr<std::unique_ptr<engine::Engine>> StartOnGpu(const Backends::Factory& factory,
                                                           const Config& config) {
  TW_ASSIGN_OR_RETURN(std::unique_ptr<engine::Engine> engine, StartOn(factory, config));
  TW_RETURN_IF_ERROR(Within("a trial kernel failed on " + engine->backend().info().device,
                            StartFuture(RunTrialKernel(*engine)).get()));
  return engine;
}

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Engine>> StartEngine(const Config& config,
                                                            const Backends& backends) {
  if (config.backend != "cpu") {
    absl::StatusOr<std::unique_ptr<engine::Engine>> engine = StartOnGpu(backends.cuda, config);
    if (engine.ok()) return engine;
    if (config.backend == "cuda") return Within("--backend cuda", engine.status());
    Log(absl::IsNotFound(engine.status()) ? LogLevel::kInfo : LogLevel::kWarning,
        "not using a GPU: " + std::string(engine.status().message()));
  }
  return StartOn(backends.cpu, config);
}

}  // namespace tensorwire::server
