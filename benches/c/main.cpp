// Usage: bench table|wide|smoke [PART]. With PART, only the cases whose names contain it.
#include "pools.hpp"

#include <deque>
#include <memory>

using namespace std::chrono_literals;
using std::to_string;

static Effort effort;
static std::string wanted;

template <class P>
struct Kind {
    using Pool = P;
};

/// `batch_for` makes one kind of pool, and returns the work to do on it.
template <class BatchFor>
static void race(const std::string &name, int threads, BatchFor batch_for) {
    if (name.find(wanted) == std::string::npos) return;
    const auto rival = [&](auto kind) {
        using Pool = typename decltype(kind)::Pool;
        Rival made{Pool::interface, Pool::name, batch_for(kind)};
        made.batch();
        return made;
    };
    compare(name, threads, effort,
            {rival(Kind<MillpondC>()), rival(Kind<MillpondCpp>()), rival(Kind<PocoPool>()),
             rival(Kind<Reslist>())});
}

#define POOL_OF(kind) typename decltype(kind)::Pool

template <Way way = Way::plain, class Pool, class Body>
static void borrow(Pool &pool, Body body) {
    if constexpr (std::is_same_v<Pool, MillpondCpp>) {
        pool.template with<way>([&](Resource &resource) { body(&resource); });
    } else {
        typename Pool::Loan loan;
        pool.template acquire<way>(loan);
        body(&loan);
        pool.release(loan);
    }
}

template <Way way = Way::plain>
static void loop(const std::string &name, int threads, int size) {
    race(name, threads, [&](auto kind) {
        return [pool = std::make_shared<POOL_OF(kind)>(Setup{size, way})] {
            for (int i = 0; i < 1000; i++) borrow<way>(*pool, [](const void *loan) { keep(loan); });
            return 1000;
        };
    });
}

static std::string load(int threads, int size) {
    return to_string(threads) + " threads, " + to_string(size) +
           (size == 1 ? " resource" : " resources");
}

/// Short holds compute, and long ones sleep, as they would in I/O.
static void holding(int threads, int size, std::chrono::microseconds hold) {
    const auto work = [hold](const void *) {
        if (hold >= 100us) return std::this_thread::sleep_for(hold);
        for (const auto end = Clock::now() + hold; Clock::now() < end;) continue;
    };
    race(load(threads, size) + ", " + to_string(hold.count()) + " us holds", threads,
         [&](auto kind) {
             return [work, pool = std::make_shared<POOL_OF(kind)>(Setup{size})] {
                 borrow(*pool, work);
                 return 1;
             };
         });
}

static void all_at_once(int size, bool on_another_thread) {
    const std::string how = on_another_thread ? " released on another thread" : " held at once";
    race(to_string(size) + how, 1, [&](auto kind) {
        using Pool = POOL_OF(kind);
        auto loans = std::make_shared<std::vector<typename Pool::Loan>>(size);
        return [=, pool = std::make_shared<Pool>(Setup{size})] {
            const auto release_all = [&] {
                for (auto &loan : *loans) pool->release(loan);
            };
            for (auto &loan : *loans) pool->template acquire<Way::plain>(loan);
            on_another_thread ? std::thread(release_all).join() : release_all();
            return size;
        };
    });
}

static void many_pools(int count) {
    race("1 thread, " + to_string(count) + " pools", 1, [&](auto kind) {
        auto pools = std::make_shared<std::deque<POOL_OF(kind)>>();
        for (int i = 0; i < count; i++) pools->emplace_back(Setup{4});
        return [pools, count] {
            for (auto &pool : *pools) borrow(pool, [](const void *loan) { keep(loan); });
            return count;
        };
    });
}

static void with_stats() {
    race("stats in each loan", 1, [&](auto kind) {
        return [pool = std::make_shared<POOL_OF(kind)>(Setup{16})] {
            for (int i = 0; i < 1000; i++)
                borrow(*pool, [&](const void *) { require(pool->in_use() == 1); });
            return 1000;
        };
    });
}

static void guarded() {
    race("Lease guard", 1, [&](auto kind) {
        return [pool = std::make_shared<POOL_OF(kind)>(Setup{16})] {
            for (int i = 0; i < 1000; i++) {
                if constexpr (std::is_same_v<decltype(kind), Kind<MillpondCpp>>) {
                    keep(&*pool->pool().acquire());
                } else {
                    borrow(*pool, [](const void *loan) { keep(loan); });
                }
            }
            return 1000;
        };
    });
}

/// No peer has an acquire that does not block.
static void queued(int waiters) {
    const std::string name = to_string(waiters) + " non-blocking waiters, 1 resource";
    if (name.find(wanted) == std::string::npos) return;
    MillpondC pool({1});
    std::vector<millpond_request *> requests(waiters);
    const auto batch = [&] {
        millpond_lease lease, unused;
        pool.acquire<Way::plain>(lease);
        for (auto &request : requests) {
            require(MILLPOND_NOT_READY == millpond_acquire_start(
                                              pool.handle(), nullptr, [](void *) {}, nullptr,
                                              &request, &unused, nullptr));
        }
        for (auto *request : requests) {
            pool.release(lease);
            require(millpond_request_poll(request, &lease, nullptr) == MILLPOND_OK);
            millpond_request_free(request);
        }
        pool.release(lease);
        return waiters;
    };
    compare(name, 1, effort, {{"C", "millpond", batch}});
}

static void table() {
    loop("1 thread", 1, 16);
    loop(load(8, 16), 8, 16);
    loop(load(64, 4), 64, 4);
}

static void wide(int scale) {
    loop<Way::singleton>("singleton", 1, 16);
    loop<Way::try_first>("try_acquire", 1, 16);
    loop<Way::timeout>("per-call timeout", 1, 16);
    loop<Way::reset>("with reset", 1, 16);
    loop<Way::is_broken>("with is_broken", 1, 16);
    loop<Way::validate>("with validate", 1, 16);
    guarded();
    with_stats();
    loop("1 thread, 1 resource", 1, 1);
    for (const auto &[threads, size] : {std::pair{2, 1}, {3, 7}, {24, 5}, {64, 1}, {64, 10000}}) {
        loop(load(threads, size), threads, size);
    }
    holding(8, 16, 10us);
    holding(64, 4, 10us);
    holding(64, 4, 1000us);
    for (const int size : {16, 10 * scale, 100 * scale}) all_at_once(size, false);
    all_at_once(30 * scale, true);
    for (const int count : {10, 3 * scale, 30 * scale}) many_pools(count);
    for (const int waiters : {100 * scale, 1000 * scale}) queued(waiters);
}

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    wanted = argc > 2 ? argv[2] : "";
    if (mode == "table") {
        effort = {300ms, 7};
        table();
    } else if (mode == "wide") {
        effort = {120ms, 4};
        wide(100);
    } else if (mode == "smoke") {
        effort = {1ms, 1};
        table();
        wide(1);
    } else {
        std::fputs("BENCH must be table, wide or smoke\n", stderr);
        return 2;
    }
}
