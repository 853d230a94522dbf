/* Usage: fuzz [SEEDS [FIRST]]. Plays random calls and option values, stale and copied leases
 * included. A seed fixes the calls, though not how the pool's own threads fall between them. */
#include "fake.h"

#include <signal.h>

enum { POOLS = 2, LEASES = 8, REQUESTS = 4, STEPS = 150 };

static uint64_t seed, dice;
static struct fake fake;
static millpond_pool *pools[POOLS];
static millpond_request *requests[REQUESTS];
static struct tracked {
    millpond_lease lease;
    /* Shared by a lease's copies while it is current; 0 once it is stale. */
    int loan;
} leases[LEASES];
static int loans;

static uint32_t below(uint32_t bound) { return random_below(&dice, bound); }
#define ANY(array) (array)[below(sizeof(array) / sizeof *(array))]

static int64_t any_number(void) {
    static const int64_t edges[] = {INT64_MIN,     INT64_MIN + 1, -1,        0,
                                    1000000,       1000001,       INT32_MAX, UINT32_MAX,
                                    INT64_MAX - 1, INT64_MAX};
    return below(4) ? 1 + below(5) : ANY(edges);
}

static millpond_status sometimes_refuse(void *user, millpond_call *call, void *resource) {
    fake_check(user, call, resource);
    return ((struct thing *)resource)->uses % 5 ? MILLPOND_OK : millpond_call_fail(call, NULL);
}

static bool sometimes_broken(void *user, millpond_call *call, void *resource) {
    return sometimes_refuse(user, call, resource) != MILLPOND_OK;
}

static millpond_status send_reset(void *user, millpond_call *call, void *resource) {
    static const millpond_status kinds[] = {MILLPOND_RESET_PENDING, MILLPOND_RESET_PENDING,
                                            MILLPOND_RESET_DEFERRED, MILLPOND_OK};
    struct thing *thing = resource;
    (void)user, (void)call;
    return start_reset(thing, kinds[(thing->id + thing->uses) % 4]);
}

static millpond_status finish_reset(void *user, millpond_call *call, void *resource) {
    struct thing *thing = resource;
    if (sometimes_refuse(user, call, resource) != MILLPOND_OK) return MILLPOND_HOOK_FAILED;
    return await_reply(thing, call, thing->uses % 3);
}

static void remake_pool(millpond_pool **pool, millpond_config *config) {
    static millpond_status (*const setters[])(millpond_config *, int64_t) = {
        millpond_config_set_max_size,           millpond_config_set_max_idle,
        millpond_config_set_max_waiters,        millpond_config_set_max_uses,
        millpond_config_set_max_creating,       millpond_config_set_max_stuck,
        millpond_config_set_breaker_threshold,  millpond_config_set_acquire_timeout_ms,
        millpond_config_set_idle_timeout_ms,    millpond_config_set_max_lifetime_ms,
        millpond_config_set_validate_after_ms,  millpond_config_set_validate_every_ms,
        millpond_config_set_create_timeout_ms,  millpond_config_set_hook_timeout_ms,
        millpond_config_set_warn_leak_after_ms,
    };
    millpond_status (*set)(millpond_config *, int64_t) = ANY(setters);
    millpond_pool *made;
    if (set(config, any_number()) != MILLPOND_OK) {
        GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_new(config, &made, NULL));
        OK(set(config, 1 + below(5)));
    }
    OK(millpond_config_set_min_size(config, below(3)));
    OK(millpond_config_set_idle_order(config, (millpond_idle_order)below(2)));
    OK(millpond_config_set_validate(config, below(2) ? sometimes_refuse : NULL));
    static const millpond_check_fn resets[] = {NULL, sometimes_refuse, send_reset};
    millpond_check_fn reset = ANY(resets);
    OK(millpond_config_set_reset(config, reset));
    OK(millpond_config_set_finish_reset(config, reset == send_reset ? finish_reset : NULL));
    OK(millpond_config_set_is_broken(config, below(4) ? NULL : sometimes_broken));
    if (*pool == millpond_global()) {
        (below(2) ? millpond_global_init : millpond_global_replace)(config, NULL);
    } else {
        millpond_pool_free(*pool);
        millpond_pool_new(config, pool, NULL);
    }
}

static void end(struct tracked *tracked, uint32_t how) {
    int loan = tracked->loan;
    void *resource;
    millpond_status expected = loan ? MILLPOND_OK : MILLPOND_STALE_LEASE;
    GIVES(expected, millpond_lease_resource(&tracked->lease, &resource, NULL));
    if (loan) let_go(&tracked->lease);
    GIVES(expected, how == 3 ? millpond_discard(&tracked->lease)
                             : millpond_lease_end(&tracked->lease, (millpond_ending)(how % 4)));
    for (int i = 0; i < LEASES; i++) {
        if (leases[i].loan == loan) leases[i].loan = 0;
    }
}

static void check_failure(millpond_status status, const millpond_error *error) {
    CHECK(status != MILLPOND_INTERNAL_ERROR && status != MILLPOND_STALE_LEASE);
    CHECK(status == MILLPOND_OK || (error->status == status && error->message[0] != '\0'));
}

static void borrow(millpond_pool *pool, struct tracked *tracked) {
    millpond_error error;
    millpond_lease *lease = &tracked->lease;
    millpond_request **request = &requests[below(REQUESTS)];
    millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
    options.priority = (int32_t)any_number();
    options.timeout_ms = any_number();
    millpond_status status;
    uint32_t how = below(4), brief = below(3);
    end(tracked, 0);
    if (how == 0) {
        status = millpond_try_acquire(pool, lease, &error);
    } else if (how == 1) {
        options.timeout_ms = (int64_t)brief - 1;
        status = millpond_acquire_with(pool, &options, lease, &error);
    } else if (how == 2) {
        status = millpond_request_poll(*request, lease, &error);
    } else {
        millpond_request_free(*request);
        status =
            millpond_acquire_start(pool, &options, ignore_notify, NULL, request, lease, &error);
    }
    check_failure(status, &error);
    if (status != MILLPOND_OK) return;
    hold(lease);
    tracked->loan = ++loans;
}

static void check_row(void *context, const millpond_resource_info *row) {
    (void)context;
    CHECK(row->age_ms >= 0 && row->state_name[0] != '\0');
}

static void step(millpond_config *config) {
    millpond_error error;
    millpond_pool **pool = &pools[below(POOLS)];
    struct tracked *tracked = &ANY(leases), *other = &ANY(leases);
    uint32_t roll = below(100);
    if (roll < 45) {
        borrow(*pool, tracked);
    } else if (roll < 70) {
        end(tracked, below(8) % 5);
    } else if (roll < 80) {
        end(tracked, 0);
        *tracked = *other;
    } else if (roll < 86) {
        remake_pool(pool, config);
    } else if (roll < 90) {
        check_failure(millpond_pool_resize(*pool, any_number(), &error), &error);
    } else if (roll < 92) {
        check_failure(millpond_pool_retire_all(*pool, &error), &error);
    } else if (roll < 93) {
        check_failure(millpond_pool_close(*pool, (int64_t)below(3) - 1, NULL, &error), &error);
    } else if (roll < 95) {
        fake.fails = below(3) == 0;
    } else {
        check_failure(millpond_pool_snapshot(*pool, check_row, NULL, &error), &error);
    }
}

static void play(void) {
    dice = seed * UINT64_C(0x9e3779b97f4a7c15) | 1;
    fake = (struct fake){0};
    millpond_config *config = fake_config(&fake, 3);
    OK(millpond_global_init(config, NULL));
    OK(millpond_pool_new(config, &pools[0], NULL));
    pools[1] = millpond_global();
    for (int i = 0; i < STEPS; i++) step(config);
    millpond_config_free(config);
    for (int i = 0; i < POOLS; i++) millpond_pool_free(pools[i]);
    for (int i = 0; i < LEASES; i++) end(&leases[i], 0);
    for (int i = 0; i < REQUESTS; i++) millpond_request_free(requests[i]);
    memset(requests, 0, sizeof requests);
    check_gone(&fake);
}

static char replay[60];

static void say_how_to_replay(int signal) {
    (void)signal;
    _exit(write(STDERR_FILENO, replay, strlen(replay)) < 0 ? 2 : 1);
}

int main(int argc, char **argv) {
    uint64_t seeds = argc > 1 ? strtoull(argv[1], NULL, 10) : 60;
    uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    signal(SIGABRT, say_how_to_replay);
    for (seed = first; seed < first + seeds; seed++) {
        snprintf(replay, sizeof replay, "make fuzz-c FUZZ_SEEDS=1 FUZZ_FROM=%lu\n", seed);
        play();
    }
    CHECK(seeds < 10 || loans > 0);
    printf("%lu seeds, %d loans\n", seeds, loans);
}
