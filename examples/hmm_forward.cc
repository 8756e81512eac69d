// The forward pass of a hidden Markov model, in log space. The model and the state stay on the
// server, and the 10,000 steps are pipelined on a stream, each with one integer for its input.

#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include <tensorwire/client.h>

namespace {

constexpr int kStates = 32;
constexpr int kSymbols = 50;

using Matrix = std::vector<double>;  // With a row for each state.

// Each row adds up to 1.
Matrix RandomRows(int columns, std::mt19937& random) {
  Matrix matrix(std::size_t{kStates} * columns);
  for (double& p : matrix) p = std::exponential_distribution()(random);
  for (auto row = matrix.begin(); row != matrix.end(); row += columns) {
    const double total = std::accumulate(row, row + columns, 0.0);
    for (int j = 0; j < columns; ++j) row[j] /= total;
  }
  return matrix;
}

// The textbook way, to check against: plain probabilities, scaled back up at every step.
double LogLikelihood(const Matrix& moves, const Matrix& emits, const std::vector<int>& symbols) {
  std::vector alpha(kStates, 1.0 / kStates);
  double log_likelihood = 0;
  for (const int k : symbols) {
    std::vector next(kStates, 0.0);
    for (int j = 0; j < kStates; ++j) {
      for (int i = 0; i < kStates; ++i) next[j] += alpha[i] * moves[i * kStates + j];
      next[j] *= emits[j * kSymbols + k];
    }
    const double scale = std::accumulate(next.begin(), next.end(), 0.0);
    for (int j = 0; j < kStates; ++j) alpha[j] = next[j] / scale;
    log_likelihood += std::log(scale);
  }
  return log_likelihood;
}

}  // namespace

int main(int argc, char** argv) try {
  std::mt19937 random(1);
  const Matrix moves = RandomRows(kStates, random);
  const Matrix emits = RandomRows(kSymbols, random);
  std::vector<int> symbols(10'000);
  for (int& k : symbols) k = std::uniform_int_distribution(0, kSymbols - 1)(random);

  const tensorwire::Client client(argc > 1 ? argv[1] : tensorwire::kDefaultServer);
  const auto keep_log = [&](const Matrix& p, const tensorwire::Shape& shape) {
    const tensorwire::TensorView view(p.data(), shape);
    return client.Evaluate({"log(p)", {{"p", view}}, {tensorwire::Keep()}}).value().kept[0];
  };
  const tensorwire::RemoteTensor a = keep_log(moves, {kStates, kStates});
  const tensorwire::RemoteTensor b = keep_log(emits, {kStates, kSymbols});
  const tensorwire::RemoteTensor alpha = keep_log(Matrix(kStates, 1.0 / kStates), {kStates});

  // The steps share `alpha`, so they run in order. No step waits for the last one's answer.
  const std::unique_ptr<tensorwire::Stream> stream = client.OpenStream();
  for (const int k : symbols) {
    stream->Submit({"logsumexp(alpha[:, None] + A, axis=0) + B[:, k]",
                    {{"alpha", alpha}, {"A", a}, {"B", b}, {"k", k}},
                    {alpha}},
                   [](const absl::StatusOr<tensorwire::Result>& step) {
                     if (!step.ok()) std::cerr << step.status() << "\n";
                   });
  }
  if (!stream->Finish().ok()) return 1;

  const auto total = client.Evaluate("logsumexp(alpha)", {{"alpha", alpha}});
  const double got = total.value().outputs[0].values<double>()[0];
  const double want = LogLikelihood(moves, emits, symbols);
  std::cout << std::setprecision(12) << "log-likelihood " << got << " (locally " << want << ")\n";
  return std::abs(got - want) < 1e-6 ? 0 : 1;
} catch (const absl::BadStatusOrAccess& failure) {
  std::cerr << failure.status() << "\n";
  return 1;
}
