#include "server/rpc/services/invocation.h"

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "core/wire/convert.h"
#include "kernels/lang/build_program.h"
#include "server/rpc/services/handles.h"

namespace tensorwire::rpc {

class Invocation::Reader {
 public:
  Reader(const std::string& program, engine::Engine& engine, const engine::CallContext& context)
      : engine_(engine), context_(context), source_{program} {}

  absl::Status AddInput(const v1::Input& input) {
    if (input.has_number()) {
      TW_ASSIGN_OR_RETURN(const Number number, wire::FromProto(input.number()));
      source_.parameters.push_back({input.name(), ir::ScalarFrom(number).dtype, true});
      read_.arguments_.emplace_back(number);
    } else if (input.has_resident()) {
      TW_ASSIGN_OR_RETURN(plan::TensorArgument view, Resolve(input.resident()));
      source_.parameters.push_back({input.name(), DTypeOf(view)});
      read_.arguments_.emplace_back(std::move(view));
    } else if (input.has_tensor()) {
      const v1::Tensor& tensor = input.tensor();
      TW_ASSIGN_OR_RETURN(TensorType type, wire::TypeFromProto(tensor));
      source_.parameters.push_back({input.name(), type.dtype});
      read_.arguments_.emplace_back(
          plan::TensorArgument{std::move(type.shape),
                               {static_cast<int>(tensor.payload()), tensor.offset(),
                                Strides(tensor.strides().begin(), tensor.strides().end())}});
    } else {
      return InvalidArgument("it is neither a tensor nor a number");
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(const v1::OutputOptions& output) {
    std::optional<DType>& dtype = source_.output_dtypes.emplace_back();
    std::optional<plan::TensorArgument>& destination = read_.destinations_.emplace_back();
    std::optional<engine::Lease>& keep = read_.keep_.emplace_back();
    if (output.dtype() != v1::DTYPE_UNSPECIFIED) {
      TW_ASSIGN_OR_RETURN(dtype, wire::FromProto(output.dtype()));
    }
    if (output.has_keep()) {
      TW_ASSIGN_OR_RETURN(keep, ReadLease(output.keep().ttl_millis(), output.keep().held()));
    } else if (output.has_into()) {
      TW_ASSIGN_OR_RETURN(destination, Resolve(output.into()));
      if (dtype && dtype != DTypeOf(*destination)) {
        return InvalidArgument("it is to be %s, but its resident tensor is %s; leave the dtype out",
                               NameOf(*dtype), NameOf(DTypeOf(*destination)));
      }
      dtype = DTypeOf(*destination);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Invocation> Finish() && {
    TW_ASSIGN_OR_RETURN(read_.program_, engine_.GetProgram(source_));
    return std::move(read_);
  }

 private:
  absl::StatusOr<plan::TensorArgument> Resolve(const v1::ResidentView& view) {
    TW_ASSIGN_OR_RETURN(const engine::SharedTensor tensor,
                        engine_.tensors().Find(view.handle(), context_));
    std::vector<engine::SharedTensor>& residents = read_.residents_;
    const auto buffer = static_cast<int>(std::ranges::find(residents, tensor) - residents.begin());
    if (buffer == std::ssize(residents)) residents.push_back(tensor);
    if (!view.has_layout()) return plan::TensorArgument{tensor->type.shape, {buffer}, true};

    const v1::ResidentView::Layout& layout = view.layout();
    Shape shape(layout.shape().begin(), layout.shape().end());
    TW_RETURN_IF_ERROR(CheckedByteSize(tensor->type.dtype, shape).status());
    Strides strides(layout.strides().begin(), layout.strides().end());
    if (strides.empty()) strides = RowMajorStrides(shape);
    return plan::TensorArgument{
        std::move(shape), {buffer, layout.offset(), std::move(strides)}, true};
  }

  DType DTypeOf(const plan::TensorArgument& resident) const {
    return read_.residents_[resident.view.buffer]->type.dtype;
  }

  engine::Engine& engine_;
  const engine::CallContext& context_;
  lang::Source source_;
  Invocation read_;
};

template <class Request>
absl::StatusOr<Invocation> Invocation::Read(const Request& request, engine::Engine& engine,
                                            const engine::CallContext& context) {
  Reader reader(request.program(), engine, context);
  for (const v1::Input& input : request.inputs()) {
    const absl::Status added = reader.AddInput(input);
    if (!added.ok()) return Within("input " + Quote(input.name()), added);
  }
  for (int i = 0; i < request.outputs_size(); ++i) {
    const absl::Status added = reader.AddOutput(request.outputs(i));
    if (!added.ok()) return Within(absl::StrFormat("output %d", i), added);
  }
  return std::move(reader).Finish();
}

template absl::StatusOr<Invocation> Invocation::Read(const v1::EvaluateRequest&, engine::Engine&,
                                                     const engine::CallContext&);
template absl::StatusOr<Invocation> Invocation::Read(const v1::DescribeRequest&, engine::Engine&,
                                                     const engine::CallContext&);

absl::StatusOr<plan::Description> Invocation::Describe() const {
  TW_ASSIGN_OR_RETURN(plan::Description description, plan::Describe(*program_, arguments_));
  for (std::size_t i = 0; i < destinations_.size(); ++i) {
    if (!destinations_[i]) continue;
    TW_RETURN_IF_ERROR(plan::CheckFit(i, description.outputs[i].shape, destinations_[i]->shape));
  }
  if (!residents_.empty() || KeepsAny()) description.chunkable = false;
  return description;
}

absl::StatusOr<plan::Plan> Invocation::Lower(std::span<const std::size_t> payload_bytes) const {
  std::vector<std::size_t> resident_bytes;
  resident_bytes.reserve(residents_.size());
  for (const engine::SharedTensor& tensor : residents_) resident_bytes.push_back(tensor->bytes);
  return plan::Lower(*program_, arguments_, payload_bytes, {resident_bytes, destinations_});
}

absl::StatusOr<std::vector<engine::SharedTensor>> Invocation::TensorsFor(
    const plan::Plan& plan, engine::TensorStore& store, const engine::CallContext& context) const {
  std::vector<engine::SharedTensor> tensors;
  if (residents_.empty() && !KeepsAny()) return tensors;
  auto resident = residents_.begin();
  for (const plan::Plan::Buffer& buffer : plan.buffers) {
    tensors.push_back(buffer.role == plan::Plan::Buffer::Role::kResident ? *resident++ : nullptr);
  }
  for (std::size_t i = 0; i < keep_.size(); ++i) {
    if (!keep_[i]) continue;
    const plan::Plan::Output& output = plan.outputs[i];
    TW_ASSIGN_OR_RETURN(tensors[output.buffer], store.Create(output.type, context));
  }
  return tensors;
}

bool Invocation::ComesBack(std::size_t result) const {
  return keep_.empty() || (!keep_[result] && !destinations_[result]);
}

std::optional<engine::Lease> Invocation::KeptFor(std::size_t result) const {
  return keep_.empty() ? std::nullopt : keep_[result];
}

bool Invocation::KeepsAny() const {
  return std::ranges::any_of(keep_, &std::optional<engine::Lease>::has_value);
}

}  // namespace tensorwire::rpc
