// The paths of the RPCs. The client sends raw messages, so it has no generated stub to know them.

#pragma once

namespace tensorwire::client::methods {

inline constexpr char kEvaluate[] = "/tensorwire.v1.TensorService/Evaluate";
inline constexpr char kEvaluateStream[] = "/tensorwire.v1.TensorService/EvaluateStream";
inline constexpr char kDescribe[] = "/tensorwire.v1.TensorService/Describe";
inline constexpr char kAllocate[] = "/tensorwire.v1.TensorService/Allocate";
inline constexpr char kUpload[] = "/tensorwire.v1.TensorService/Upload";
inline constexpr char kDownload[] = "/tensorwire.v1.TensorService/Download";
inline constexpr char kRenew[] = "/tensorwire.v1.TensorService/Renew";
inline constexpr char kRelease[] = "/tensorwire.v1.TensorService/Release";
inline constexpr char kListTensors[] = "/tensorwire.v1.TensorService/ListTensors";
inline constexpr char kListOps[] = "/tensorwire.v1.TensorService/ListOps";
inline constexpr char kGetServerInfo[] = "/tensorwire.v1.TensorService/GetServerInfo";
inline constexpr char kCheckHealth[] = "/grpc.health.v1.Health/Check";

}  // namespace tensorwire::client::methods
