// What millpond.hpp adds to the C API.
#include "check.h"

#include <millpond.hpp>
#include <sys/stat.h>
#include <system_error>
#include <thread>

using namespace millpond;
using namespace std::chrono_literals;

static_assert(!std::is_copy_constructible_v<Lease<int>> &&
              !std::is_copy_constructible_v<Pool<int>>);
static_assert(std::is_nothrow_move_constructible_v<Lease<int>>);
static_assert(!std::is_convertible_v<bool, Count> && !std::is_convertible_v<double, Count>);
static_assert(!std::is_convertible_v<int, Duration> && !std::is_convertible_v<int, Acquire>);

/// Can be neither copied nor moved.
struct Thing {
    Thing() { alive++; }
    Thing(const Thing &) = delete;
    ~Thing() { alive--; }
    static inline std::atomic<int> alive, made;
    int id = ++made;
};

struct Refused : std::runtime_error {
    explicit Refused(int number) : std::runtime_error("refused"), code(number) {}
    int code;
};

template <class E, class Body>
static E thrown_by(Body body) {
    try {
        body();
    } catch (const E &error) {
        return error;
    }
    CHECK(!"an exception");
    abort();
}

static Config<Thing> things() {
    return Config([] { return Thing(); }).max_size(1).on_event([](const Event &) {});
}

static int next_id(const PoolRef<Thing> &pool) { return pool.acquire()->id; }

struct MoveOnly {
    std::unique_ptr<int> box;
    int operator()(const Call &call) { return call.remaining() > 1s ? *box : 0; }
};

static void pools_are_made_from_any_callable() {
    std::atomic<int> closed{0};
    {
        Pool boxed([] { return std::make_unique<Thing>(); }, [&](Thing &) { return ++closed; });
        static_assert(std::is_same_v<decltype(boxed), Pool<Thing>>);
        Pool move_only(MoveOnly{std::make_unique<int>(7)});
        Pool<std::string> converted([] { return "text"; });
        CHECK(next_id(boxed) > 0 && *move_only.acquire() == 7 && *converted.acquire() == "text");

        Pool moved = std::move(boxed);
        CHECK(moved.stats().idle == 1);
        moved = Pool(things());
        CHECK(closed == 1);
    }
    CHECK(Thing::alive == 0);
}

static void a_lease_moves_and_then_is_stale() {
    Lease<Thing> kept;
    CHECK(!kept && !kept.release());
    {
        Pool pool(things().max_size(2));
        auto lease = pool.acquire();
        kept = pool.acquire();
        kept = std::move(lease);
        CHECK(kept && pool.stats().in_use == 1);
        // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
        thrown_by<StaleLeaseError>([&] { lease.resource(); });
    }
    CHECK(Thing::alive == 1 && kept->id > 0);
    std::thread([&] { CHECK(kept.release() && !kept.release() && !kept.discard()); }).join();
    thrown_by<StaleLeaseError>([&] { *kept; });
    AWAIT(Thing::alive == 0);
}

static void a_lease_discards_only_if_its_own_scope_unwinds() {
    Pool pool(things().reset([](Thing &) {}));
    const int first = next_id(pool);
    struct Tidy {
        Pool<Thing> &pool;
        ~Tidy() { next_id(pool); }
    };
    thrown_by<int>([&] {
        const Tidy tidy{pool};
        throw 1;
    });
    CHECK(next_id(pool) == first);
    thrown_by<int>([&] {
        const auto lease = pool.acquire();
        throw 1;
    });
    CHECK(next_id(pool) != first);
}

static bool survives(const Pool<Thing> &pool, const std::function<void()> &fail) {
    const int before = next_id(pool);
    try {
        pool.with([&](Thing &) { fail(); });
    } catch (...) {
        return next_id(pool) == before;
    }
    abort();
}

static void with_discards_after_any_exception() {
    Pool pool(things().reset([](Thing &) {}));
    CHECK(!survives(pool, [] { throw Refused(1); }));
    CHECK(!survives(pool, [] { throw std::system_error(ECANCELED, std::system_category()); }));
    CHECK(!survives(pool, [] { throw 1; }));
    CHECK(*pool.with([](Thing &) { return std::make_unique<int>(3); }) == 3);
}

static void keep_on_keeps_what_it_accepts_with_or_without_a_reset() {
    for (const bool has_reset : {false, true}) {
        int resets = 0;
        Config config = things();
        config.keep_on<std::logic_error>().keep_on<Refused>([](const Refused &error, Thing &thing) {
            if (error.code == 3) throw 3;
            return error.code == 1 && thing.id > 0;
        });
        if (has_reset) config.reset([&](Thing &) { resets++; });
        Pool pool(config);
        CHECK(survives(pool, [] { throw Refused(1); }));
        CHECK(resets == (has_reset ? 3 : 0));
        CHECK(survives(pool, [] { throw std::out_of_range("timed out"); }));
        CHECK(!survives(pool, [] { throw Refused(2); }));
        CHECK(!survives(pool, [] { throw Refused(3); }));
        CHECK(!survives(pool, [] { throw std::runtime_error("another type"); }));
        CHECK(thrown_by<Refused>([&] { pool.with([](Thing &) { throw Refused(3); }); }).code == 3);
    }
}

static void close_from_a_hook_on_the_callers_thread_returns_at_once() {
    for (const std::string hook : {"reset", "is_broken", "on_event"}) {
        std::optional<Pool<Thing>> pool;
        std::atomic<std::size_t> outstanding{0};
        const auto close_in = [&](const char *name) {
            if (hook == name) outstanding += pool->close(no_limit).outstanding;
        };
        Config config = things();
        config.max_size(2).reset([&](Thing &) { return close_in("reset"), false; });
        config.is_broken([&](Thing &) { return close_in("is_broken"), false; });
        config.on_event([&](const Event &event) {
            if (event.kind == MILLPOND_EVENT_HOOK_FAILURE) close_in("on_event");
        });
        pool.emplace(config);
        pool->with([&](Thing &) {
            if (hook == "on_event") next_id(*pool);
        });
        CHECK(outstanding > 0 && pool->close().outstanding == 0);
    }
}

static void a_child_closes_each_descriptor_that_is_named() {
    struct Pipe {
        Pipe() { CHECK(pipe(ends) == 0); }
        Pipe(const Pipe &) = delete;
        ~Pipe() { close(ends[0]), close(ends[1]); }
        int ends[2] = {};
    };
    const auto is_pipe = [](int descriptor) {
        struct stat status {};
        return fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode);
    };
    Config config([] { return Pipe(); });
    config.close_in_child([](Pipe &it) { return it.ends[0]; });
    config.close_in_child([](Pipe &) -> int { throw Refused(1); });
    config.close_in_child([](Pipe &it) { return it.ends[1]; });
    Pool pool(config);
    const auto lease = pool.acquire();
    const int reader = lease->ends[0], writer = lease->ends[1];
    const pid_t child = fork();
    if (child == 0) _exit(is_pipe(reader) || is_pipe(writer));
    check_exits_cleanly(child);
    CHECK(is_pipe(reader) && is_pipe(writer));
    thrown_by<ConfigError>([&] {
        for (int i = 3; i <= MILLPOND_MOST_DESCRIPTORS; i++)
            config.close_in_child([](Pipe &) { return -1; });
    });
}

static void a_factorys_exception_is_the_cause() {
    std::atomic<int> heard{0};
    Pool pool(Config([]() -> int { throw Refused(42); }).on_event([&](const Event &event) {
        if (event.exception()) heard++;
        throw Refused(0);
    }));
    for (const auto &error : {thrown_by<UnavailableError>([&] { pool.open(); }),
                              thrown_by<UnavailableError>([&] { (void)pool.acquire(); })}) {
        SAYS(error.what(), "refused");
        CHECK(thrown_by<Refused>([&] { std::rethrow_exception(error.cause()); }).code == 42);
    }
    AWAIT(heard > 0);

    Pool odd(Config([]() -> int { throw 7; }).on_event([](const Event &) {}));
    const auto error = thrown_by<UnavailableError>([&] { odd.open(); });
    CHECK(thrown_by<int>([&] { std::rethrow_exception(error.cause()); }) == 7);

    Pool marked(Config([]() -> int {
                    throw PermanentError(std::make_exception_ptr(Refused(28)));
                }).on_event([](const Event &) {}));
    const auto once = thrown_by<UnavailableError>([&] { marked.open(); });
    CHECK(thrown_by<Refused>([&] { std::rethrow_exception(once.cause()); }).code == 28);
    CHECK(marked.stats().create_failures == 1);

    Pool null(Config([] { return std::unique_ptr<int>(); }).on_event([](const Event &) {}));
    SAYS(thrown_by<UnavailableError>([&] { null.open(); }).what(), "null pointer");
}

static void a_throw_is_that_hooks_failure() {
    for (const std::string hook : {"validate", "reset", "is_broken", "destroy", "abort"}) {
        std::atomic<bool> has_thrown{false}, was_reported{false};
        const auto fail_once = [&](const char *name) {
            if (hook == name && !has_thrown.exchange(true)) throw Refused(1);
        };
        Config config = things();
        config.validate([&](Thing &) { fail_once("validate"); }).validate_after(0s);
        config.is_broken([&](Thing &) { return fail_once("is_broken"), false; });
        config.destroy([&](Thing &) { fail_once("destroy"); });
        config.abort([&](Thing &) { fail_once("abort"); });
        config.reset([&](Thing &) {
            if (hook == "abort") AWAIT(has_thrown.load());
            fail_once("reset");
        });
        if (hook == "abort") config.hook_timeout(200ms);
        config.on_event([&](const Event &event) {
            if (event.exception() && event.hook == hook) was_reported = true;
        });
        Pool pool(config);
        next_id(pool);
        pool.acquire().discard();
        AWAIT(was_reported.load());
        CHECK(pool.close().outstanding == 0 && Thing::alive == 0);
    }
}

static void a_payload_from_a_c_hook_is_no_exception() {
    std::atomic<int> heard{0};
    Config config = things();
    config.on_event([&](const Event &event) { heard += event.payload && !event.exception(); });
    const auto native = config.native();
    millpond_config_set_reset(native.get(), [](void *, millpond_call *call, void *) {
        return millpond_call_fail_with(call, "no", strdup("some text"), free);
    });
    millpond_pool *pool;
    OK(millpond_pool_new(native.get(), &pool, nullptr));
    next_id(PoolRef<Thing>(pool));
    AWAIT(heard == 1);
    millpond_pool_free(pool);
}

static void a_slow_create_outlives_its_pool_with_what_it_captured() {
    auto is_slow = std::make_shared<std::atomic<bool>>(true);
    const int made = Thing::made;
    {
        Pool pool([is_slow] {
            AWAIT(!*is_slow);
            return Thing();
        });
        CHECK(!pool.try_acquire());
    }
    CHECK(is_slow.use_count() == 2);
    *is_slow = false;
    AWAIT(is_slow.use_count() == 1);
    CHECK(Thing::made == made + 1 && Thing::alive == 0);
}

static void close_waits_for_a_create_that_the_destructor_would_leave() {
    std::atomic<bool> has_finished{false};
    Pool pool([&] { return sleep_ms(700), has_finished = true; });
    CHECK(!pool.try_acquire() && pool.close().outstanding == 0 && has_finished);
}

/// Leaves a pool open, with a loan out and a create that never ends.
static void get_stuck(const Pool<int> &pool) {
    static Lease<int> kept;
    pool.open();
    kept = pool.acquire();
    pool.acquire().discard();
    AWAIT(pool.stats().creating > 0);
}

static int return_from_main(const std::string &where) {
    const auto create = [] {
        static std::atomic<int> count;
        while (count++ >= 2) pause();
        return 0;
    };
    const auto config = Config(create).min_size(2);
    static const Pool forever(config);
    const Pool local(config);
    get_stuck(where == "static" ? forever : local);
    return 0;
}

static void a_hung_create_does_not_hold_up_an_exit() {
    for (const char *where : {"local", "static"}) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(20); // Less than `create_timeout`.
            setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
            execl("/proc/self/exe", "wrapper", where, nullptr);
            _exit(1);
        }
        check_exits_cleanly(child);
    }
}

static void durations_keep_their_meaning() {
    using Seconds = std::chrono::duration<double>;
    CHECK(Duration(1ns).ms == 1 && Duration(0s).ms == 0 && Duration(1500us).ms == 2);
    CHECK(Duration(2h).ms == 7200000 && Duration(3000000ns).ms == 3 && Duration(-1ns).ms == -1);
    CHECK(Duration(std::chrono::hours::max()).ms == MILLPOND_NO_LIMIT);
    CHECK(Duration(Seconds(INFINITY)).ms == MILLPOND_NO_LIMIT);
    SAYS(thrown_by<ConfigError>([] { things().idle_timeout(Seconds(NAN)); }).what(), "NaN");
    SAYS(thrown_by<ConfigError>([] { Pool(things().max_size(-1)); }).what(), "max_size");

    Pool pool(things());
    thrown_by<ConfigError>([&] { (void)pool.acquire(std::chrono::hours::min()); });
    for (const Acquire options : {Acquire(no_limit), {10s, 1}, Acquire().with_priority(1)}) {
        CHECK(pool.acquire(options).release());
    }
}

static void errors_have_their_own_types_and_name_the_borrow_site() {
    Pool pool(things());
    const std::string site = std::string(__FILE__) + ":" + std::to_string(__LINE__ + 1);
    const auto lease = pool.acquire();
    const auto error = thrown_by<AcquireTimeoutError>([&] { pool.with([](Thing &) {}, 1ms); });
    SAYS(error.what(), site.c_str());
    const ResourceInfo row = pool.snapshot().at(0);
    CHECK(!error.cause() && row.site == site && row.held_for && row.state_name == "in_use");
    CHECK(!pool.try_acquire() && pool.close(0s).outstanding == 1);
    thrown_by<PoolClosedError>([&] { (void)pool.try_acquire(); });

    Pool strict(things().max_waiters(0));
    strict.with([&](Thing &) { thrown_by<QueueFullError>([&] { (void)strict.acquire(); }); });
}

static void the_singleton_follows_replace_and_keeps_its_type() {
    const PoolRef<Thing> pool = global<Thing>();
    thrown_by<ConfigError>([&] { (void)pool.acquire(); });
    configure(things());
    thrown_by<ConfigError>([] { configure(things()); });
    const int first = next_id(pool);
    replace(things());
    CHECK(next_id(pool) != first && pool.native_handle() == millpond_global());
    thrown_by<ConfigError>([] { replace(Config([] { return 1; })); });
    thrown_by<ConfigError>([] { global<int>(); });
    CHECK(pool.close().outstanding == 0);
}

static void an_inherited_lease_is_stale() {
    Pool pool(things());
    auto lease = pool.acquire();
    const pid_t child = fork();
    if (child == 0) {
        thrown_by<StaleLeaseError>([&] { *lease; });
        _exit(lease.release() ? 1 : 0);
    }
    check_exits_cleanly(child);
    CHECK(lease.release());
}

static void a_throw_through_the_c_api_aborts_rather_than_lose_a_slot() {
    const pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        const auto config = things().native();
        millpond_config_set_reset(
            config.get(), [](void *, millpond_call *, void *) -> millpond_status { throw 1; });
        millpond_pool *pool;
        millpond_lease lease;
        if (millpond_pool_new(config.get(), &pool, nullptr) != MILLPOND_OK ||
            millpond_acquire(pool, &lease, nullptr) != MILLPOND_OK)
            _exit(1);
        try {
            millpond_release(&lease);
        } catch (...) {
        }
        _exit(1);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
          WTERMSIG(status) == SIGABRT);
}

static void a_reset_in_two_steps_is_finished_before_the_next_loan() {
    for (const Reset progress : {Reset::pending, Reset::deferred}) {
        const auto reads = std::make_shared<std::atomic<int>>();
        const auto finish = [reads](Thing &, const Call &call) {
            if (call.remaining() == 0ms) return Reset::pending;
            if (++*reads == 2) throw Refused(7);
            return Reset::done;
        };
        const auto code = std::make_shared<std::atomic<int>>();
        const auto listen = [code](const Event &event) {
            if (!event.exception()) return;
            *code = thrown_by<Refused>([&] { std::rethrow_exception(event.exception()); }).code;
        };
        Pool<Thing> pool(things()
                             .reset([](Thing &) { return false; })
                             .reset_in_two_steps([progress](Thing &) { return progress; }, finish)
                             .on_event(listen));
        const int first = next_id(pool);
        Lease<Thing> second = pool.acquire();
        CHECK(second->id == first && *reads == 1);
        second.release();
        CHECK(next_id(pool) != first);
        AWAIT(*code == 7);
    }
}

static void an_observer_that_throws_is_still_told_until_it_is_stopped() {
    struct Seen {
        std::atomic<int> acquires{0}, creates{0};
        Observer::Millis held{};
    };
    const auto seen = std::make_shared<Seen>();
    const Pool pool(things());
    const Observation observation = pool.observe({
        [seen](Observer::Millis) { throw Refused(++seen->acquires); },
        [seen](Observer::Millis held) { seen->held = held; },
        [seen](const Event &event) { seen->creates += event.kind == MILLPOND_EVENT_CREATE; },
    });
    pool.with([](Thing &) { sleep_ms(20); });
    CHECK(seen->acquires == 1 && seen->held >= 20ms);
    CHECK(next_id(pool) > 0 && seen->acquires == 2);
    AWAIT(seen->creates == 1);

    observation.stop();
    CHECK(next_id(pool) > 0 && seen->acquires == 2);
    AWAIT(seen.use_count() == 1);
}

static void an_observer_outlives_its_observation_but_not_its_pool() {
    const auto releases = std::make_shared<int>();
    {
        const Pool pool(things());
        pool.observe({nullptr, [releases](Observer::Millis) { ++*releases; }});
        CHECK(next_id(pool) > 0 && *releases == 1);
        SAYS(thrown_by<ConfigError>([&] { pool.observe({}); }).what(), "an observer needs");
    }
    AWAIT(releases.use_count() == 1);
}

int main(int argc, char **argv) {
    if (argc > 1) return return_from_main(argv[1]);
    RUN(pools_are_made_from_any_callable);
    RUN(a_lease_moves_and_then_is_stale);
    RUN(a_lease_discards_only_if_its_own_scope_unwinds);
    RUN(with_discards_after_any_exception);
    RUN(keep_on_keeps_what_it_accepts_with_or_without_a_reset);
    RUN(close_from_a_hook_on_the_callers_thread_returns_at_once);
    RUN(a_child_closes_each_descriptor_that_is_named);
    RUN(a_factorys_exception_is_the_cause);
    RUN(a_throw_is_that_hooks_failure);
    RUN(a_reset_in_two_steps_is_finished_before_the_next_loan);
    RUN(a_payload_from_a_c_hook_is_no_exception);
    RUN(a_slow_create_outlives_its_pool_with_what_it_captured);
    RUN(close_waits_for_a_create_that_the_destructor_would_leave);
    RUN(a_hung_create_does_not_hold_up_an_exit);
    RUN(an_observer_that_throws_is_still_told_until_it_is_stopped);
    RUN(an_observer_outlives_its_observation_but_not_its_pool);
    RUN(durations_keep_their_meaning);
    RUN(errors_have_their_own_types_and_name_the_borrow_site);
    RUN(the_singleton_follows_replace_and_keeps_its_type);
    RUN(an_inherited_lease_is_stale);
    RUN(a_throw_through_the_c_api_aborts_rather_than_lose_a_slot);
}
