// Prices a European and an Asian call by Monte Carlo. Nothing is uploaded: the server draws the
// paths, and sends back a mean and its standard error.

#include <cmath>
#include <iostream>
#include <numbers>
#include <string>

#include <tensorwire/client.h>

namespace {

constexpr double kSpot = 100;
constexpr double kStrike = 105;
constexpr double kRate = 0.03;
constexpr double kVolatility = 0.2;
constexpr double kYears = 1;
constexpr int kFixings = 12;

// Each leaves in `S` the price that the strike is compared with, for each of `n` paths.
constexpr char kAtExpiry[] = "S = S0 * exp((r - v**2/2)*T + v*sqrt(T)*normal((n,), 1));";
constexpr char kPaths[] =
    "dt = T/k; walk = cumsum((r - v**2/2)*dt + v*sqrt(dt)*normal((n, k), 2), axis=1);";
constexpr char kArithmeticMean[] = "S = S0 * mean(exp(walk), axis=1);";
constexpr char kGeometricMean[] = "S = S0 * exp(mean(walk, axis=1));";

struct Estimate {
  bool Fits(double exact) const { return std::abs(price - exact) < 4 * error; }

  double price;
  double error;
};

std::ostream& operator<<(std::ostream& out, Estimate estimate) {
  return out << estimate.price << " ± " << estimate.error;
}

Estimate Price(const tensorwire::Client& client, const std::string& underlying, int paths) {
  const auto result = client.Evaluate(
      underlying + "payoff = exp(-r*T) * maximum(S - K, 0); mean(payoff), std(payoff) / sqrt(n)",
      {{"S0", kSpot},
       {"K", kStrike},
       {"r", kRate},
       {"v", kVolatility},
       {"T", kYears},
       {"k", kFixings},
       {"n", paths}});
  const std::vector<tensorwire::Tensor>& outputs = result.value().outputs;
  return {outputs[0].values<double>()[0], outputs[1].values<double>()[0]};
}

// Black and Scholes, for an underlying whose logarithm has had this long to drift and to spread.
double ClosedForm(double drift_years, double spread_years) {
  const auto cdf = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const double drift = (kRate - kVolatility * kVolatility / 2) * drift_years;
  const double spread = kVolatility * std::sqrt(spread_years);
  const double d = (std::log(kSpot / kStrike) + drift) / spread;
  const double forward = kSpot * std::exp(drift + spread * spread / 2);
  return std::exp(-kRate * kYears) * (forward * cdf(d + spread) - kStrike * cdf(d));
}

}  // namespace

int main(int argc, char** argv) try {
  const tensorwire::Client client(argc > 1 ? argv[1] : tensorwire::kDefaultServer);
  const Estimate european = Price(client, kAtExpiry, 1 << 21);
  const Estimate asian = Price(client, std::string(kPaths) + kArithmeticMean, 1 << 18);
  // The geometric mean has a closed form too, and so checks the paths. It is never the larger.
  const Estimate geometric = Price(client, std::string(kPaths) + kGeometricMean, 1 << 18);

  const double exact_european = ClosedForm(kYears, kYears);
  const double mean_fixing = kYears * (kFixings + 1) / (2 * kFixings);
  const double exact_geometric =
      ClosedForm(mean_fixing, mean_fixing * (2 * kFixings + 1) / (3 * kFixings));
  std::cout << "European         " << european << " (exactly " << exact_european << ")\n"
            << "Asian            " << asian << "\n"
            << "geometric Asian  " << geometric << " (exactly " << exact_geometric << ")\n";
  const bool ordered = geometric.price < asian.price && asian.price < european.price;
  return european.Fits(exact_european) && geometric.Fits(exact_geometric) && ordered ? 0 : 1;
} catch (const absl::BadStatusOrAccess& failure) {
  std::cerr << failure.status() << "\n";
  return 1;
}
