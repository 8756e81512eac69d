// Fits a Rice distribution by maximum likelihood. The measurements cross the network once, and each
// step after that sends two numbers and gets one back.

#include <cmath>
#include <iostream>
#include <random>
#include <vector>

#include <tensorwire/client.h>

namespace {

struct Rice {
  double a;   // The signal's amplitude.
  double s2;  // The variance of the noise in each of its two channels.
};

std::vector<double> Measure(Rice truth, std::size_t count) {
  std::mt19937_64 random(1);
  std::normal_distribution noise(0.0, std::sqrt(truth.s2));
  std::vector<double> magnitudes(count);
  for (double& m : magnitudes) m = std::hypot(truth.a + noise(random), noise(random));
  return magnitudes;
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr Rice kTruth = {.a = 4, .s2 = 1.5};
  const tensorwire::Client client(argc > 1 ? argv[1] : tensorwire::kDefaultServer);
  const tensorwire::RemoteTensor m = client.Put(Measure(kTruth, 1 << 19)).value();
  const auto ask = [&](const char* program, Rice at) {
    const auto result = client.Evaluate(program, {{"m", m}, {"a", at.a}, {"s2", at.s2}});
    return result.value().outputs[0].values<double>()[0];
  };

  // Expectation-maximisation, with the phase that was not measured as the hidden variable.
  const double power = ask("mean(m**2)", {});
  Rice fit = {.a = 1, .s2 = 1};
  for (double last = 0; std::abs(fit.a - last) > 1e-9;) {
    last = fit.a;
    fit.a = ask("z = m*a/s2; mean(m * i1e(z) / i0e(z))", fit);
    fit.s2 = (power - fit.a * fit.a) / 2;
  }

  const char* const likelihood = "sum(log(m/s2) - (m-a)**2/(2*s2) + log(i0e(m*a/s2)))";
  const double gain = ask(likelihood, fit) - ask(likelihood, kTruth);
  std::cout << "a = " << fit.a << " (truly " << kTruth.a << "), s2 = " << fit.s2 << " (truly "
            << kTruth.s2 << ")\nthe log-likelihood is " << gain << " above the truth's\n";
  const bool recovered = std::abs(fit.a - kTruth.a) < 0.01 && std::abs(fit.s2 - kTruth.s2) < 0.02;
  return recovered && gain >= 0 ? 0 : 1;
} catch (const absl::BadStatusOrAccess& failure) {
  std::cerr << failure.status() << "\n";
  return 1;
}
