#include <millpond.hpp>

#include <iostream>

int main() {
    millpond::configure(millpond::Config([] { return 0; }));
    const auto pool = millpond::global<int>();
    for (int i = 0; i < 3; i++) pool.with([](int &uses) { uses++; });
    std::cout << "millpond " << millpond_version() << " served " << *pool.acquire() << " from "
              << pool.stats().created << '\n';
}
