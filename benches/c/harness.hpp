// Times rivals in turn, and prints a row for each.
#ifndef HARNESS_HPP
#define HARNESS_HPP

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;

inline void require(bool holds) {
    if (!holds) std::abort();
}

/// Stops the compiler from dropping the work that made `value`.
inline void keep(const void *value) { asm volatile("" : : "r"(value) : "memory"); }

struct Rival {
    /// Peers have no interface, and are printed under each of ours.
    std::string interface, pool;
    /// Does some work, and returns how many acquires and releases that was.
    std::function<long()> batch;
};

struct Effort {
    std::chrono::milliseconds round;
    int rounds;
};

/// Wall time over all operations. Even one thread is a new one, since glibc's locks skip their
/// atomic instructions in a process that has never had two.
inline double nanoseconds_each(const Rival &rival, int thread_count, Effort effort) {
    std::atomic<bool> go{false}, stop{false};
    std::atomic<long> operations{0};
    std::vector<std::thread> threads(thread_count);
    for (auto &thread : threads) {
        thread = std::thread([&] {
            while (!go) std::this_thread::yield();
            long done = 0;
            do done += rival.batch();
            while (!stop);
            operations += done;
        });
    }
    const auto start = Clock::now();
    go = true;
    std::this_thread::sleep_for(effort.round);
    stop = true;
    for (auto &thread : threads) thread.join();
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() /
           double(operations);
}

inline void compare(const std::string &name, int threads, Effort effort,
                    const std::vector<Rival> &rivals) {
    std::vector<double> best(rivals.size(), 1e18);
    for (int round = 0; round < effort.rounds; round++) {
        for (std::size_t i = 0; i < rivals.size(); i++) {
            best[i] = std::min(best[i], nanoseconds_each(rivals[i], threads, effort));
        }
    }
    for (const Rival &ours : rivals) {
        for (std::size_t i = 0; i < rivals.size() && !ours.interface.empty(); i++) {
            if (&rivals[i] != &ours && !rivals[i].interface.empty()) continue;
            std::printf("%s\t%s\t%s\t%.1f\n", ours.interface.c_str(), name.c_str(),
                        rivals[i].pool.c_str(), best[i]);
        }
    }
    std::fflush(stdout);
}

#endif
