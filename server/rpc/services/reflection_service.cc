#include "server/rpc/services/reflection_service.h"

#include <set>
#include <string>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <grpc/reflection/v1/reflection.pb.h>
#include <grpc/reflection/v1alpha/reflection.pb.h>

#include "core/memory.h"
#include "core/status.h"
#include "core/wire/codec.h"
#include "server/rpc/calls/drivers.h"

namespace tensorwire::rpc {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

void AddWithImports(const FileDescriptor& file, ServerReflectionResponse& response) {
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  file.CopyJsonNameTo(&proto);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddWithImports(*file.dependency(i), response);
}

absl::Status LookUp(const std::set<std::string>& services, const ServerReflectionRequest& request,
                    ServerReflectionResponse& response) {
  if (request.has_list_services()) {
    for (const std::string& name : services)
      response.mutable_list_services_response()->add_service()->set_name(name);
    return absl::OkStatus();
  }
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  if (request.has_all_extension_numbers_of_type() &&
      pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
    return absl::OkStatus();
  }
  const FileDescriptor* const file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file == nullptr) return absl::NotFoundError("there is no such file, symbol or extension");
  AddWithImports(*file, response);
  return absl::OkStatus();
}

Task<grpc::ByteBuffer> Reflect(const std::set<std::string>& services, Exchange& exchange) {
  ServerReflectionResponse response;
  ServerReflectionRequest& request = *response.mutable_original_request();
  exchange.status.Update(wire::Decode(exchange.message, request).status());
  if (exchange.status.ok()) exchange.status = LookUp(services, request, response);
  if (!exchange.status.ok()) {
    response.mutable_error_response()->set_error_code(static_cast<int>(exchange.status.code()));
    response.mutable_error_response()->set_error_message(std::string(exchange.status.message()));
  }
  co_return wire::Encode(response);
}

}  // namespace

void AddReflectionService(ServerState& state) {
  // The two versions have the same messages.
  std::set<std::string> versions;
  for (const auto* request : {ServerReflectionRequest::descriptor(),
                              grpc::reflection::v1alpha::ServerReflectionRequest::descriptor()}) {
    versions.emplace(request->file()->service(0)->full_name());
  }
  std::set<std::string> services = versions;
  for (const auto& [path, method] : state.methods)
    services.insert(path.substr(1, path.rfind('/') - 1));
  const auto new_handler = [services](const Call& /*call*/) -> StreamHandler {
    return
        [&services](Exchange& exchange, ReadGate& /*turn*/) { return Reflect(services, exchange); };
  };
  for (const std::string& name : versions) {
    state.methods["/" + name + "/ServerReflectionInfo"] =
        StreamMethod("Reflection", new_handler, 1_MiB);
  }
}

}  // namespace tensorwire::rpc
