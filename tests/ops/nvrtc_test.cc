// NVRTC compiles every op, listed or not, in every dtype that it computes in. Needs no GPU.

#include <array>
#include <map>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <gtest/gtest.h>

#include "kernels/cuda/compiler.h"
#include "kernels/ir/catalogue.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

#ifdef TENSORWIRE_HAS_CUDA

// A kernel that applies the op once in each of its dtypes, to operands that it cannot know.
std::string KernelFor(const ir::Op& op) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"bool", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "Half", "BFloat16", "float",
       "double", "Complex<Half>", "Complex<float>", "Complex<double>"});
  const auto element = [&](DType dtype, int operand) {
    return absl::StrFormat("static_cast<%s*>(p[%d])[%d]", kTypes.at(static_cast<int>(dtype) - 1),
                           operand, static_cast<int>(dtype));
  };
  std::string functor;
  for (const auto word : absl::StrSplit(op.traits.name, '_')) {
    functor += absl::ascii_toupper(word.front()) + std::string(word.substr(1));
  }
  std::string body;
  for (const DType dtype : AllDTypes()) {
    if (!op.result(dtype)) continue;
    absl::StrAppendFormat(&body, "  %s = %s::Apply(", element(*op.result(dtype), 3), functor);
    for (int k = 0; k < op.traits.arity; ++k) {
      body += element(k < op.traits.conditions ? DType::kBool : dtype, k);
      body += k + 1 < op.traits.arity ? ", " : ");\n";
    }
  }
  return absl::StrFormat("extern \"C\" __global__ void Apply%s(void** p) {\n%s}\n", functor, body);
}

// One source for each header, which also shows that an op is where its traits say.
TEST(OpHeaders, CompileForTheGpuInEveryDType) {
  std::map<std::string, std::string> kernels;
  for (const ir::Op& op : ir::ListedAndUnlistedOps()) kernels[op.traits.header] += KernelFor(op);
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler compiler, cuda::Compiler::Load());
  for (const auto& [header, text] : kernels) {
    const std::string source = absl::StrFormat(
        "#include \"kernels/ops/%s.h\"\nusing namespace tensorwire::ops;\n%s", header, text);
    EXPECT_TRUE(IsOk(compiler.Compile(source, {90}))) << header;
  }
}

#else

TEST(OpHeaders, CompileForTheGpuInEveryDType) { GTEST_SKIP() << "this build has no CUDA Toolkit"; }

#endif

}  // namespace
}  // namespace tensorwire::testing
