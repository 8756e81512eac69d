#include "tests/support/golden.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>
#include <stdexcept>

namespace tensorwire::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string PathOf(std::string_view directory, std::string_view op, std::string_view dtype,
                   std::string_view extension) {
  std::ostringstream path;
  path << directory << '/' << (op == "i0e" ? "special_i0e" : op) << '.' << dtype << extension;
  return path.str();
}

double ReadNumber(std::istringstream& row) {
  std::string field;
  std::getline(row, field, ',');
  char* end = nullptr;
  const double value = std::strtod(field.c_str(), &end);  // std::stod refuses subnormals.
  if (field.empty() || *end != '\0') throw std::runtime_error("bad golden row: " + row.str());
  return value;
}

}  // namespace

double FloatFormat::Ulp(double value) const {
  const int exponent = static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7FF) - 1023;
  const int last_place = std::max(exponent, 1 - max_exponent) - precision + 1;
  if (last_place < -1022) return std::ldexp(1.0, last_place);
  return std::bit_cast<double>(static_cast<std::uint64_t>(last_place + 1023) << 52);
}

double FloatFormat::Largest() const { return std::ldexp(2 - Ulp(1), max_exponent); }

double GoldenCase::UlpError(double got) const {
  if (std::isnan(want)) return std::isnan(got) ? 0 : kInfinity;
  if (std::isinf(want) || !std::isfinite(got)) return got == want ? 0 : kInfinity;
  if (got == 0 && want == 0 && std::signbit(got) != std::signbit(want)) return kInfinity;
  return std::abs((got - want) / error_unit - residual * (want_ulp / error_unit));
}

std::vector<std::string> GoldenDirectories() {
  const char* own = std::getenv("TENSORWIRE_GOLDEN_DIR");
  std::vector<std::string> directories = {own != nullptr ? own : TENSORWIRE_GOLDEN_DIR};
  if (const char* extra = std::getenv("TENSORWIRE_EXTRA_GOLDEN_DIR")) {
    directories.emplace_back(extra);
  }
  return directories;
}

std::vector<GoldenCase> ReadGoldenCases(std::string_view directory, std::string_view op,
                                        std::string_view dtype) {
  const FloatFormat format =
      dtype == "float32" || dtype == "complex64" ? kFloat32Format : kFloat64Format;
  std::ifstream file(PathOf(directory, op, dtype, ".csv"));
  std::string line;
  std::getline(file, line);
  const bool has_two_inputs = !line.starts_with("x,want");

  std::vector<GoldenCase> cases;
  while (std::getline(file, line)) {
    std::istringstream fields(line);
    GoldenCase& row = cases.emplace_back();
    row.x = ReadNumber(fields);
    if (has_two_inputs) row.y = ReadNumber(fields);
    row.want = ReadNumber(fields);
    row.residual = ReadNumber(fields);
    row.want_ulp = format.Ulp(row.want);
    row.error_unit = op == "logaddexp2" ? std::max(row.want_ulp, format.Ulp(std::max(row.x, row.y)))
                                        : row.want_ulp;
    row.text = line;
  }
  return cases;
}

std::vector<std::uint16_t> ReadGoldenTable(std::string_view directory, std::string_view op,
                                           std::string_view dtype) {
  const std::string path = PathOf(directory, op, dtype, ".u16");
  std::ifstream file(path, std::ios::binary);
  if (!file) return {};
  const std::vector<unsigned char> bytes(std::istreambuf_iterator<char>(file), {});
  std::vector<std::uint16_t> table(1 << 16);
  if (bytes.size() != 2 * table.size()) throw std::runtime_error(path + " is not 131,072 bytes");
  for (std::size_t i = 0; i < table.size(); ++i) {
    table[i] = static_cast<std::uint16_t>(bytes[2 * i] | bytes[2 * i + 1] << 8);
  }
  return table;
}

bool SameBitsOrBothNan(FloatFormat format, std::uint16_t a, std::uint16_t b) {
  const int infinity = (2 * format.max_exponent + 1) << (format.precision - 1);
  return a == b || ((a & 0x7FFF) > infinity && (b & 0x7FFF) > infinity);
}

}  // namespace tensorwire::testing
