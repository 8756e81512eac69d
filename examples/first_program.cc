#include <iostream>
#include <vector>

#include <tensorwire/client.h>

int main(int argc, char** argv) {
  const tensorwire::Client client(argc > 1 ? argv[1] : "127.0.0.1:50051");
  const std::vector<float> x = {0.1F, 0.5F, 0.9F};
  const absl::StatusOr<tensorwire::Tensor> y = client.Erfinv(x);
  if (!y.ok()) {
    std::cerr << y.status() << "\n";
    return 1;
  }
  for (const float value : y->values<float>()) std::cout << value << "\n";
}
