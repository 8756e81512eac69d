// The codec against protobuf's generated parser, which is the definition of right.

#include "core/wire/codec.h"

#include <random>
#include <string>
#include <vector>

#include <google/protobuf/stubs/common.h>
#include <tensorwire/v1/service.pb.h>
#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif

#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

// gRPC delivers a message in slices that end anywhere.
grpc::ByteBuffer Shred(const std::string& bytes, std::mt19937& random) {
  std::vector<grpc::Slice> slices(1);
  for (std::size_t at = 0; at < bytes.size(); at += slices.back().size()) {
    slices.emplace_back(bytes.substr(at, random() % 40));
  }
  return {slices.data(), slices.size()};
}

std::string Flatten(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  EXPECT_TRUE(buffer.DumpToSingleSlice(&slice).ok());
  return {slice.begin(), slice.end()};
}

// Gives whether the message is valid.
bool ExpectAsGenerated(const std::string& bytes, std::mt19937& random) {
  v1::EvaluateRequest want;
  const bool valid = want.ParseFromString(bytes);
  v1::EvaluateRequest got;
  grpc::ByteBuffer message = Shred(bytes, random);
  const absl::StatusOr<wire::Payloads> payloads = wire::Decode(message, got);
  EXPECT_EQ(payloads.ok(), valid) << Quote(bytes);
  if (!payloads.ok() || !valid) return false;

  EXPECT_EQ(got.payloads_size(), 0);
  for (std::size_t i = 0; i < payloads->sizes().size(); ++i) {
    std::string& payload = *got.add_payloads();
    payload.resize(payloads->sizes()[i]);
    payloads->CopyTo(i, reinterpret_cast<std::byte*>(payload.data()));
  }
  EXPECT_EQ(got.SerializeAsString(), want.SerializeAsString()) << Quote(bytes);
  return true;
}

// Whole fields, in any order and any number of times.
std::string RandomMessage(std::mt19937& random) {
  static const std::vector<std::string> fields = {
      "\x0a\x06"
      "abs(x)"s,                                        // program
      "\x12\x07\x0a\x01x\x12\x02\x08\x0c"s,             // inputs
      "\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"s,  // id
      "\x7a\x00"s,                                      // An empty payload.
      "\x7a\x03\x7a\x01\x00"s,                          // A payload that looks like one.
      "\x7a\x82\x01"s + std::string(130, 'p'),          // A payload with a two-byte length.
      "\xfa\x80\x00\x82\x80\x00"
      "ab"s,        // A payload with padded varints.
      "\x78\x05"s,  // Field 15 as a varint, and so unknown.
      "\xa1\x06"
      "12345678"s,  // Unknown: fixed64,
      "\xa5\x06"
      "1234"s,                       // fixed32,
      "\xa2\x06\x03\x7a\x01z"s,      // a message with a field 15,
      "\xa3\x06\x7a\x01z\xa4\x06"s,  // and a group with one.
  };
  std::string bytes;
  for (auto count = random() % 9; count > 0; --count) bytes += fields[random() % fields.size()];
  return bytes;
}

TEST(Codec, ReadsReorderedRepeatedAndUnknownFields) {
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(ExpectAsGenerated(RandomMessage(random), random));
}

TEST(Codec, RefusesExactlyWhatTheGeneratedParserRefuses) {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  const google::protobuf::LogSilencer about_bad_utf8;
#endif
  std::mt19937 random(2);
  int refused = 0;
  for (int i = 0; i < 20'000 && !HasFailure(); ++i) {
    std::string bytes = RandomMessage(random) + "\x7a\x01z";
    if (i % 4 == 0) {
      bytes.resize(random() % bytes.size());
    } else {
      bytes[random() % bytes.size()] = static_cast<char>(random());
    }
    refused += ExpectAsGenerated(bytes, random) ? 0 : 1;
  }
  EXPECT_GT(refused, 2000);
  EXPECT_LT(refused, 18'000);
}

TEST(Codec, WritesWhatTheGeneratedSerialiserWrites) {
  v1::EvaluateResponse message;
  message.set_id(7);
  const std::vector<wire::Pieces> payloads = {
      {grpc::Slice("ab"s), grpc::Slice(std::string(300, 'c'))}, {}};
  const std::string ours = Flatten(wire::Encode(message, payloads));
  message.add_payloads("ab" + std::string(300, 'c'));
  message.add_payloads("");
  EXPECT_EQ(ours, message.SerializeAsString());
}

TEST(Codec, SendsBorrowedBytesWhereTheyLieAndHoldsTheirOwner) {
  const auto owner = std::make_shared<std::vector<std::byte>>(100'000);
  grpc::ByteBuffer message = wire::Encode(v1::EvaluateResponse(),
                                          std::vector<wire::Pieces>{{wire::Borrow(*owner, owner)}});
  std::vector<grpc::Slice> slices;
  ASSERT_TRUE(message.Dump(&slices).ok());
  EXPECT_EQ(static_cast<const void*>(slices.back().begin()), owner->data());
  message.Clear();
  EXPECT_EQ(owner.use_count(), 2);
  slices.clear();
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(Codec, BoundsWhatParsingCanCost) {
  v1::EvaluateRequest request;
  request.set_program(std::string(wire::kMaxHeaderBytes, 'x'));
  grpc::ByteBuffer long_header = wire::Encode(request);
  EXPECT_TRUE(IsInvalid(wire::Decode(long_header, request), "limit of 2097152 bytes"));
  grpc::ByteBuffer many = wire::Encode(v1::EvaluateRequest(), std::vector<wire::Pieces>(1025));
  EXPECT_TRUE(IsInvalid(wire::Decode(many, request), "limit of 1024 payloads"));
}

}  // namespace
}  // namespace tensorwire::testing
