#include "client/src/calls/chunking.h"

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace tensorwire::client {
namespace {

constexpr const char* kCases =
#include "chunking_cases.inc"
    ;

std::vector<Shape> FieldsOf(const std::string& line) {
  std::vector<Shape> fields;
  std::istringstream rest(line + '|');
  for (std::string field; std::getline(rest, field, '|');) {
    std::istringstream numbers(field);
    fields.emplace_back(std::istream_iterator<std::int64_t>(numbers),
                        std::istream_iterator<std::int64_t>());
  }
  return fields;
}

TEST(Chunking, AgreesWithTheCasesThatThePythonClientShares) {
  std::istringstream file(kCases);
  int cases = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    SCOPED_TRACE(line);
    const std::vector<Shape> fields = FieldsOf(line);
    ASSERT_EQ(fields.size(), 7);
    std::optional<std::size_t> across;
    if (!fields[2].empty()) across = fields[2].front();
    const Chunking chunking(fields[0], fields[1].at(0), across);
    EXPECT_EQ(chunking.count(), fields[3].at(0));
    const Box box = chunking[fields[4].at(0)];
    EXPECT_EQ(box.start, fields[5]);
    EXPECT_EQ(box.extents, fields[6]);
    ++cases;
  }
  EXPECT_GT(cases, 10);
}

}  // namespace
}  // namespace tensorwire::client
