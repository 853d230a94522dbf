// Usage: faults [--short]. Prints C's rows of the fault table, and fails if millpond's are wrong.
// The short form has only those, with a brief outage and brief hook timeouts.
//
// Each row is a process of its own, which ends without tidying up: a pool may be hung for good.
#include "pools.hpp"

#include <atomic>
#include <fcntl.h>
#include <functional>
#include <future>
#include <sys/mman.h>
#include <vector>

using std::to_string;

static bool is_short;
static std::string column;

static bool is_ours() { return column == "millpond\tdefaults"; }

static Pool &make_pool(int size, long timeout_ms) {
    static Pool *pool;
    if (is_ours()) return *(pool = new Millpond(size, timeout_ms, is_short ? 1500 : 0));
    return *(pool = new Reslist(size, timeout_ms, column == "apr_reslist\tvalidating"));
}

#define OURS_MUST(...) CHECK(!is_ours() || (__VA_ARGS__))

static std::string ms_since(double start) { return to_string(long(now_ms() - start)) + " ms"; }

/// Runs on a thread that nobody has to wait for.
template <class Body>
static auto in_background(Body body) {
    std::packaged_task task(std::move(body));
    auto result = task.get_future();
    std::thread(std::move(task)).detach();
    return result;
}

template <class T>
static bool ends_within(std::future<T> &result, long seconds) {
    return result.wait_for(std::chrono::seconds(seconds)) == std::future_status::ready;
}

/// Holds `count` at once, asking for as long as it takes, and says how many of them were dead.
static int take_all(Pool &pool, int count) {
    std::vector<Loan> loans(count);
    int dead = 0;
    for (Loan &loan : loans) {
        while ((loan = pool.acquire()).pg == nullptr) sleep_ms(5);
    }
    for (const Loan &loan : loans) dead += int(query(loan.pg, "select 1") != "1");
    for (const Loan &loan : loans) pool.release(loan);
    return dead;
}

static std::string restart() {
    Pool &pool = make_pool(5, 10000);
    take_all(pool, 5);
    control("restart");
    const int dead = take_all(pool, 5);
    OURS_MUST(dead == 0);
    return "lends " + to_string(dead) + " dead";
}

static std::string outage() {
    Pool &pool = make_pool(5, 1000);
    static std::atomic<long> served;
    take_all(pool, 5);
    for (int i = 0; i < 8; i++) {
        in_background([&pool] {
            for (;; sleep_ms(20)) {
                const Loan loan = pool.acquire();
                if (loan.pg == nullptr) continue;
                served += long(query(loan.pg, "select 1") == "1");
                pool.release(loan);
            }
        });
    }
    AWAIT(served > 0);
    control("refuse");
    control("attempts");
    control("drop");
    sleep_ms(is_short ? 1500 : 8000);
    const int attempts = std::stoi(control("attempts"));
    served = 0;
    control("pass");
    const double lifted = now_ms();
    AWAIT(served > 0);
    OURS_MUST(attempts > 0 && attempts <= 60);
    return "recovers in " + ms_since(lifted) + ", " + to_string(attempts) + " creates";
}

static std::string refused() {
    Pool &pool = make_pool(5, 1000);
    control("refuse");
    control("attempts");
    std::vector<std::future<Loan>> callers(20);
    for (auto &caller : callers) caller = in_background([&pool] { return pool.acquire(); });
    sleep_ms(1000);
    const int attempts = std::stoi(control("attempts"));
    bool shown = true;
    for (auto &caller : callers)
        shown &= caller.get().error.find("connection to server") != std::string::npos;
    OURS_MUST(attempts <= 12 && shown);
    return to_string(attempts) + " creates, cause " + (shown ? "shown" : "hidden");
}

/// Five callers meet a network that has gone silent. It then works for new connections only.
static std::string hang(Pool &pool) {
    control("blackhole");
    const double start = now_ms();
    std::vector<std::future<Loan>> callers(5);
    for (auto &caller : callers) caller = in_background([&pool] { return pool.acquire(); });
    for (auto &caller : callers) {
        const bool ended = ends_within(caller, 10);
        OURS_MUST(ended);
        if (!ended) return "blocks over 10 s";
        const bool lent = caller.get().pg != nullptr;
        OURS_MUST(!lent);
        if (lent) return "lends a hung connection";
    }
    const std::string returned = "returns at " + ms_since(start);
    control("strand");
    control("pass");
    const double lifted = now_ms();
    auto all = in_background([&pool] { return take_all(pool, 5); });
    const bool is_back = ends_within(all, 60) && all.get() == 0;
    OURS_MUST(is_back);
    return returned + (is_back ? ", all capacity back in " + ms_since(lifted) : ", capacity lost");
}

static std::string connect_hangs() { return hang(make_pool(5, 300)); }

static std::string validation_hangs() {
    Pool &pool = make_pool(5, 300);
    take_all(pool, 5);
    sleep_ms(600);
    return hang(pool);
}

static std::string second_release() {
    Pool &pool = make_pool(2, 10000);
    const Loan first = pool.acquire();
    pool.release(first);
    const Loan second = pool.acquire();
    pool.release(first);
    const bool shared = pool.acquire().pg == second.pg;
    OURS_MUST(!shared);
    return shared ? "lends one connection to two" : "changes nothing";
}

static std::string forked() {
    Pool &pool = make_pool(1, 10000);
    take_all(pool, 1);
    struct Counts {
        std::atomic<int> right, wrong;
    };
    void *shared =
        mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    auto *counts = new (shared) Counts{};
    for (int child = 0; child < 2; child++) {
        if (fork() != 0) continue;
        alarm(is_ours() ? 60 : 5);
        // libpq complains of each reply that was meant for the other child.
        if (!is_ours()) dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        for (int i = 0; i < 100; i++) {
            const Loan loan = pool.acquire();
            const std::string mine = to_string(child * 1000 + i + 2),
                              got = query(loan.pg, "select " + mine);
            if (got != "error") (got == mine ? counts->right : counts->wrong)++;
            pool.release(loan);
        }
        _exit(0);
    }
    while (wait(nullptr) > 0) continue;
    OURS_MUST(counts->right == 200 && take_all(pool, 1) == 0);
    const int failed = 200 - counts->right - counts->wrong;
    return to_string(counts->wrong) + " wrong rows, " + to_string(failed) + " failed or hung";
}

static std::string forgotten_release() {
    Pool &pool = make_pool(1, 300);
    AWAIT(pool.acquire().pg != nullptr);
    const bool named = pool.acquire().error.find("pools.hpp:") != std::string::npos;
    OURS_MUST(named);
    return named ? "names the borrow site" : "not reported";
}

int main(int argc, char **argv) {
    is_short = argc > 1 && strcmp(argv[1], "--short") == 0;
    const std::pair<const char *, std::string (*)()> faults[] = {
        {"restart", restart},
        {"outage", outage},
        {"refused", refused},
        {"connect-hangs", connect_hangs},
        {"validation-hangs", validation_hangs},
        {"second-release", second_release},
        {"fork", forked},
        {"forgotten-release", forgotten_release}};
    for (const auto &[name, measure] : faults) {
        for (const char *pool :
             {"millpond\tdefaults", "apr_reslist\tdefaults", "apr_reslist\tvalidating"}) {
            column = pool;
            if (is_short && !is_ours()) continue;
            const pid_t row = fork();
            if (row == 0) {
                alarm(180);
                dprintf(STDOUT_FILENO, "%s\tC\t%s\t%s\n", name, pool, measure().c_str());
                _exit(0);
            }
            check_exits_cleanly(row);
            control("drop");
            control("pass");
        }
    }
}
