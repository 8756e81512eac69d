// tensorwire-load against a real server.

#include <csignal>
#include <fstream>
#include <iterator>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tensorwire/client.h"
#include "tests/support/process.h"

namespace tensorwire::load {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::Outcome;

class LoadCommand : public ::testing::Test {
 protected:
  std::vector<std::string> With(std::vector<std::string> args) const {
    args.insert(args.begin(),
                {"--server", server_.address(), "--warmup", "0", "--duration", "0.2", "--json"});
    return args;
  }

  json Load(const std::vector<std::string>& args, int exit_code = 0) const {
    const Outcome outcome = testing::RunProgram("tensorwire-load", With(args));
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    return json::parse(outcome.out);
  }

  testing::ServerProcess server_;
};

TEST_F(LoadCommand, ReportsItsOwnMemoryAndNotItsParents) {
  const std::vector<char> parents(std::size_t{1} << 30, 1);
  const std::size_t peak = Load({}).at("client").at("peak_memory_bytes");
  EXPECT_GT(peak, 0);
  EXPECT_LT(peak, parents.size());
}

TEST_F(LoadCommand, ReportsFiguresThatAgree) {
  const json report = Load({"--program", "logaddexp2(x, y)", "--bytes", "1000", "--max-p99", "1m",
                            "--max-error-rate", "0"});
  const double requests = report.at("requests");
  const double rate = report.at("requests_per_second");
  EXPECT_EQ(report.at("errors"), 0);
  EXPECT_EQ(report.at("mismatches"), 0);
  EXPECT_GT(report.at("checked"), 0);
  EXPECT_EQ(report.at("statuses"), json({{"OK", requests}}));
  EXPECT_DOUBLE_EQ(rate, requests / report.at("seconds").get<double>());
  EXPECT_DOUBLE_EQ(report.at("gigabytes_per_second"), rate * 2000 / 1e9);
  EXPECT_GT(report.at("mean_us").at("kernel"), 0);
  EXPECT_GT(report.at("latency_us").at("p50"), 0);
  EXPECT_GE(report.at("latency_us").at("p99"), report.at("latency_us").at("p50"));
}

TEST_F(LoadCommand, GetsTheRepliesThatItExpectsInEveryDType) {
  for (const DType dtype : AllDTypes()) {
    const json report = Load({"--dtype", std::string(NameOf(dtype)), "--program",
                              "t = abs(z); t, erfinv(t), exp2(1)", "--duration", "0.1"});
    EXPECT_GT(report.at("checked"), 0) << dtype;
  }
}

TEST_F(LoadCommand, SweepsOverChunkedCallsAndWritesAPage) {
  const testing::TempDirectory directory;
  const std::string path = directory.path() / "report.html";
  const json report = Load(
      {"--bytes", "4KiB,1MiB", "--concurrency", "1,3", "--chunk-bytes", "128KiB", "--html", path});
  ASSERT_EQ(report.at("runs").size(), 4);
  EXPECT_EQ(report["runs"][3].at("bytes"), 1 << 20);
  EXPECT_EQ(report["runs"][3].at("concurrency"), 3);

  std::ifstream file(path);
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(file), {}),
              AllOf(HasSubstr("by concurrency"), HasSubstr("by size"), HasSubstr("by percentile"),
                    Not(HasSubstr("nan")), Not(HasSubstr("<script"))));
}

TEST_F(LoadCommand, ChecksReductionsAndIndexingOfResidentInputs) {
  const std::vector<std::string> rice = {
      "--program", "sum(log(m/s2) - (m-a)**2/(2*s2) + log(i0e(m*a/s2)))",
      "--set",     "a=4,s2=1.5",
      "--bytes",   "1MiB"};
  const std::vector<std::string> gather = {
      "--program", "take(x, i, axis=0) + 1", "--dtype", "int32", "--bytes", "64", "--stream"};
  for (std::vector<std::string> args : {rice, gather}) {
    args.insert(args.end(), {"--resident", "--max-error-rate", "0"});
    const json report = Load(args);
    EXPECT_EQ(report.at("resident"), true);
    EXPECT_GT(report.at("checked"), 0);
  }
  EXPECT_EQ(Client(server_.address()).GetServerInfo().value().usage.resident_tensors, 0);
}

TEST_F(LoadCommand, StreamsAMixAtARate) {
  const json report = Load({"--stream", "--mix", "64:1,32KiB:1", "--rate", "500"});
  EXPECT_EQ(report.at("requests").get<int>() + report.at("unsent").get<int>(), 100);
  EXPECT_EQ(report.at("errors"), 0);
  EXPECT_EQ(report.at("sizes").at(1).at("bytes"), 32768);
  EXPECT_GT(report["sizes"][1].at("latency_us").at("p50"), 0);
}

TEST_F(LoadCommand, FailsWhenALimitIsMissed) {
  const json report = Load({"--max-p99", "1ns"}, 1);
  EXPECT_EQ(report.at("passed"), false);
  EXPECT_THAT(report.at("faults").at(0).get<std::string>(), HasSubstr("p99"));
}

TEST_F(LoadCommand, StillReportsWhenInterrupted) {
  // Each of the many runs prints a row, so the first row says that the rest have begun.
  std::string concurrencies = "2";
  for (int i = 0; i < 500; ++i) concurrencies += ",2";
  testing::Process load("tensorwire-load", With({"--concurrency", concurrencies}));
  ASSERT_TRUE(load.WaitForLog("2 callers"));
  load.Signal(SIGTERM);
  const Outcome outcome = load.Wait();
  EXPECT_EQ(outcome.exit_code, 128 + SIGTERM);
  const json runs = json::parse(outcome.out).at("runs");
  EXPECT_LT(runs.size(), 500);
  EXPECT_EQ(runs.back().at("errors"), 0);
}

TEST_F(LoadCommand, FailsWithoutAServer) {
  server_.Signal(SIGTERM);
  server_.Wait();
  const Outcome outcome = testing::RunProgram("tensorwire-load", With({}));
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr(server_.address()));
  EXPECT_EQ(outcome.out, "");
}

TEST_F(LoadCommand, ExplainsBadUsage) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"--bytes", "4KiB,6"}, "multiple of 4"}, {{"--dtype", "float"}, "float32"},
      {{"--program", "erfinw(x)"}, "erfinv"},   {{"--program", "exp2(1)"}, "no input"},
      {{"--concurrency", "0"}, "from 1 to"},    {{"--rate", "nan"}, "not a number"},
      {{"--mix", "4KiB"}, "SIZE:WEIGHT"},       {{"--mix", "4:1", "--bytes", "4"}, "excludes"},
      {{"--max-p99", "250"}, "with a unit"},    {{"--max-error-rate", "2"}, "from 0 to 1"},
      {{"--set", "x"}, "NAME=NUMBER"},          {{"--set", "y=1"}, "no input 'y'"},
  };
  for (const auto& [args, hint] : cases) {
    const Outcome outcome = testing::RunProgram("tensorwire-load", With(args));
    EXPECT_EQ(outcome.exit_code, 2) << hint;
    EXPECT_THAT(outcome.err, HasSubstr(hint));
  }
}

}  // namespace
}  // namespace tensorwire::load
