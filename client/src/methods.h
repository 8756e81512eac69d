// The paths of the RPCs. The client sends raw messages, so it has no generated stub to know them.

#pragma once

namespace tensorwire::client::methods {

inline constexpr char kEvaluate[] = "/tensorwire.v1.TensorService/Evaluate";
inline constexpr char kEvaluateStream[] = "/tensorwire.v1.TensorService/EvaluateStream";
inline constexpr char kDescribe[] = "/tensorwire.v1.TensorService/Describe";
inline constexpr char kListOps[] = "/tensorwire.v1.TensorService/ListOps";
inline constexpr char kGetServerInfo[] = "/tensorwire.v1.TensorService/GetServerInfo";
inline constexpr char kCheckHealth[] = "/grpc.health.v1.Health/Check";

}  // namespace tensorwire::client::methods
