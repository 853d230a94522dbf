/* NULLs, stale leases and bad values each give a status, and lose nothing. */
#include "fake.h"

#define REFUSES_NULL(call) GIVES(MILLPOND_NULL_ARGUMENT, call)

static const struct {
    const char *name;
    millpond_status (*set)(millpond_config *, int64_t);
} setters[] = {
#define SETTER(name)                                                                               \
    { #name, millpond_config_set_##name }
    SETTER(min_size),           SETTER(max_size),          SETTER(max_idle),
    SETTER(max_waiters),        SETTER(max_uses),          SETTER(max_creating),
    SETTER(max_stuck),          SETTER(breaker_threshold), SETTER(acquire_timeout_ms),
    SETTER(idle_timeout_ms),    SETTER(max_lifetime_ms),   SETTER(validate_after_ms),
    SETTER(validate_every_ms),  SETTER(create_timeout_ms), SETTER(hook_timeout_ms),
    SETTER(warn_leak_after_ms),
};
enum { SETTERS = sizeof setters / sizeof *setters };

static void visit_nothing(void *context, const millpond_resource_info *row) {
    (void)context, (void)row;
}

static void null_configs_and_calls(void) {
    for (int i = 0; i < SETTERS; i++) REFUSES_NULL(setters[i].set(NULL, 1));
    REFUSES_NULL(millpond_config_set_name(NULL, "db"));
    REFUSES_NULL(millpond_config_set_idle_order(NULL, MILLPOND_IDLE_FIFO));
    REFUSES_NULL(millpond_config_set_validate(NULL, NULL));
    REFUSES_NULL(millpond_config_set_reset(NULL, NULL));
    REFUSES_NULL(millpond_config_set_finish_reset(NULL, NULL));
    REFUSES_NULL(millpond_config_set_is_broken(NULL, NULL));
    REFUSES_NULL(millpond_config_set_abort(NULL, NULL));
    REFUSES_NULL(millpond_config_set_on_event(NULL, NULL));
    REFUSES_NULL(millpond_config_set_finalizer(NULL, NULL));
    REFUSES_NULL(millpond_global_init(NULL, NULL));
    REFUSES_NULL(millpond_global_replace(NULL, NULL));
    millpond_config_free(NULL);
    millpond_pool_free(NULL);
    millpond_request_free(NULL);
    CHECK(millpond_call_remaining_ms(NULL) == 0);
    GIVES(MILLPOND_HOOK_FAILED, millpond_call_fail(NULL, NULL));
    struct fake payload = {0};
    GIVES(MILLPOND_HOOK_FAILED, millpond_call_fail_with(NULL, NULL, &payload, fake_finalize));
    CHECK(payload.finalized == 1);
    SAYS(millpond_status_name(-7), "unknown");
}

static void null_pools_and_results(void) {
    struct fake fake = {0};
    millpond_error error;
    millpond_lease lease;
    millpond_stats stats;
    millpond_request *request;
    void *resource;
    millpond_config *config = fake_config(&fake, 1);
    millpond_pool *pool = millpond_global();
    REFUSES_NULL(millpond_pool_new(config, NULL, NULL));
    REFUSES_NULL(millpond_pool_new(NULL, &pool, &error));
    CHECK(pool == NULL && error.status == MILLPOND_NULL_ARGUMENT);
    SAYS(error.message, "config must not be NULL");

    pool = pool_from(config);
    take_all(pool, 1);
    REFUSES_NULL(millpond_acquire(NULL, &lease, NULL));
    REFUSES_NULL(millpond_acquire(pool, NULL, &error));
    SAYS(error.message, "lease must not be NULL");
    REFUSES_NULL((millpond_acquire)(NULL, &lease, NULL));
    REFUSES_NULL(millpond_acquire_with(NULL, NULL, &lease, NULL));
    REFUSES_NULL(millpond_acquire_with(pool, NULL, NULL, NULL));
    REFUSES_NULL(millpond_try_acquire(NULL, &lease, NULL));
    REFUSES_NULL((millpond_try_acquire)(pool, NULL, NULL));
    REFUSES_NULL(millpond_acquire_start(NULL, NULL, ignore_notify, NULL, &request, &lease, NULL));
    REFUSES_NULL(millpond_acquire_start(pool, NULL, NULL, NULL, &request, &lease, NULL));
    REFUSES_NULL(millpond_acquire_start(pool, NULL, ignore_notify, NULL, NULL, &lease, NULL));
    REFUSES_NULL(millpond_acquire_start(pool, NULL, ignore_notify, NULL, &request, NULL, NULL));
    CHECK(request == NULL);
    REFUSES_NULL(millpond_request_poll(NULL, &lease, NULL));
    REFUSES_NULL(millpond_release(NULL));
    REFUSES_NULL(millpond_discard(NULL));
    REFUSES_NULL(millpond_lease_end(NULL, MILLPOND_END_ERROR));
    REFUSES_NULL(millpond_lease_resource(NULL, &resource, NULL));
    REFUSES_NULL(millpond_lease_resource(&lease, NULL, NULL));
    REFUSES_NULL(millpond_pool_open(NULL, NULL, NULL));
    REFUSES_NULL(millpond_pool_resize(NULL, 1, NULL));
    REFUSES_NULL(millpond_pool_resize_between(NULL, 1, 1, NULL));
    REFUSES_NULL(millpond_pool_retire_all(NULL, NULL));
    REFUSES_NULL(millpond_pool_close(NULL, 0, NULL, NULL));
    REFUSES_NULL(millpond_pool_stats(NULL, &stats, sizeof stats, NULL));
    REFUSES_NULL(millpond_pool_stats(pool, NULL, sizeof stats, NULL));
    REFUSES_NULL(millpond_pool_snapshot(NULL, visit_nothing, NULL, NULL));
    REFUSES_NULL(millpond_pool_snapshot(pool, NULL, NULL, NULL));
    CHECK(stats_of(pool).acquired == 1);
    check_whole(pool, &fake);
}

static void check_stale(millpond_lease *lease) {
    millpond_error error;
    void *resource = lease;
    GIVES(MILLPOND_STALE_LEASE, millpond_lease_resource(lease, &resource, &error));
    CHECK(resource == NULL);
    SAYS(error.message, "already released");
    GIVES(MILLPOND_STALE_LEASE, millpond_release(lease));
    GIVES(MILLPOND_STALE_LEASE, millpond_discard(lease));
    GIVES(MILLPOND_STALE_LEASE, millpond_lease_end(lease, MILLPOND_END_ERROR));
}

static void leases_that_never_began_are_stale(void) {
    millpond_lease lease;
    for (int byte = 0; byte < 256; byte += 51) check_stale(memset(&lease, byte, sizeof lease));
}

static void a_copy_is_stale_even_once_the_resource_is_lent_again(void) {
    struct fake fake = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    millpond_lease first, second, failed;
    OK(millpond_acquire(pool, &first, NULL));
    millpond_lease copy = first;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_lease_end(&first, 99));
    OK(millpond_release(&first));
    CHECK(first.resource == NULL);
    check_stale(&first);

    void *resource;
    OK((millpond_acquire)(pool, &second, NULL));
    OK(millpond_lease_resource(&second, &resource, NULL));
    CHECK(resource == copy.resource);
    check_stale(&copy);

    failed = second;
    GIVES(MILLPOND_NOT_READY, millpond_try_acquire(pool, &failed, NULL));
    check_stale(&failed);
    OK(millpond_release(&second));
    check_whole(pool, &fake);
}

static void leases_outlive_their_pool(void) {
    struct fake old = {0}, next = {0};
    millpond_pool *pool = pool_from(fake_config(&old, 1));
    millpond_lease lease, other;
    OK(millpond_acquire(pool, &lease, NULL));
    millpond_lease copy = lease;
    millpond_pool_free(pool);
    CHECK(old.destroyed == 0 && old.finalized == 0 && id_of(&lease) == 1);
    OK(millpond_release(&lease));
    check_gone(&old);

    /* The next pool is given the same slot. */
    pool = pool_from(fake_config(&next, 1));
    OK(millpond_acquire(pool, &other, NULL));
    check_stale(&copy);
    OK(millpond_release(&other));
    check_whole(pool, &next);
}

static void check_refused(const millpond_config *config, const char *option, const char *value) {
    millpond_pool *pool;
    millpond_error error;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_new(config, &pool, &error));
    CHECK(pool == NULL);
    SAYS(error.message, option);
    SAYS(error.message, value);
    GIVES(MILLPOND_CONFIG_ERROR, millpond_global_init(config, NULL));
    GIVES(MILLPOND_CONFIG_ERROR, millpond_global_replace(config, NULL));
}

static void a_refused_value_is_reported_until_it_is_put_right(void) {
    for (int i = 0; i < SETTERS; i++) {
        struct fake fake = {0};
        millpond_config *config = fake_config(&fake, 10);
        GIVES(MILLPOND_CONFIG_ERROR, setters[i].set(config, -1));
        OK(millpond_config_set_name(config, "db"));
        check_refused(config, setters[i].name, "got -1");
        OK(setters[i].set(config, 5));
        millpond_pool_free(pool_from(config));
        CHECK(fake.creates == 0 && fake.finalized == 1);
    }
}

static void bad_configs_name_the_option_and_the_value(void) {
    struct fake fake = {0};
    millpond_config *config = millpond_config_new(NULL, NULL, NULL);
    check_refused(config, "create", "required");
    millpond_config_free(config);

    config = fake_config(&fake, 2);
    OK(millpond_config_set_min_size(config, 3));
    check_refused(config, "min_size must be at most max_size", "got 3");
    millpond_config_set_max_size(config, 0);
    check_refused(config, "max_size", "got 0");
    millpond_config_set_max_size(config, MILLPOND_NO_LIMIT);
    check_refused(config, "max_size", "got MILLPOND_NO_LIMIT");
    OK(millpond_config_set_max_size(config, 3));
    millpond_config_set_name(config, NULL);
    check_refused(config, "name", "got NULL");
    millpond_config_set_name(config, "\xff");
    check_refused(config, "name", "UTF-8");
    millpond_config_set_idle_order(config, 2);
    check_refused(config, "MILLPOND_IDLE_FIFO", "got 2");
    millpond_config_free(config);
    CHECK(fake.creates == 0 && fake.finalized == 1);
}

static void bad_arguments_are_refused_even_when_a_resource_is_free(void) {
    struct fake fake = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    millpond_error error;
    millpond_lease lease;
    take_all(pool, 1);
    take_all(pool, 1);
    GIVES(MILLPOND_CONFIG_ERROR, acquire_within(pool, -1, &lease, &error));
    SAYS(error.message, "timeout_ms");
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_close(pool, -5, NULL, &error));
    SAYS(error.message, "got -5");
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_resize(pool, -3, &error));
    SAYS(error.message, "got -3");
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_resize_between(pool, 3, 2, &error));
    SAYS(error.message, "min_size");
    OK(millpond_pool_resize_between(pool, 2, 3, NULL));
    CHECK(stats_of(pool).min_size == 2 && stats_of(pool).max_size == 3);
    check_whole(pool, &fake);
}

static void structs_travel_with_their_size(void) {
    struct fake fake = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    millpond_error error;
    millpond_lease lease;
    struct {
        millpond_acquire_options known;
        uint64_t newer;
    } options = {MILLPOND_ACQUIRE_OPTIONS_INIT, 0};
    options.known.struct_size = sizeof options;
    OK(millpond_acquire_with(pool, &options.known, &lease, NULL));
    OK(millpond_release(&lease));
    options.newer = 1;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_acquire_with(pool, &options.known, &lease, &error));
    SAYS(error.message, "newer libmillpond");
    options.known.struct_size = 0;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_acquire_with(pool, &options.known, &lease, &error));
    SAYS(error.message, "MILLPOND_ACQUIRE_OPTIONS_INIT");
    options.known.struct_size = SIZE_MAX;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_open(pool, &options.known, NULL));

    struct {
        millpond_stats known;
        uint64_t newer;
    } stats = {.newer = 1};
    OK(millpond_pool_stats(pool, &stats.known, sizeof stats, NULL));
    CHECK(stats.known.acquired == 1 && stats.newer == 0);
    CHECK(stats.known.max_idle == stats.known.max_size && stats.known.leaks == 0);
    // The first release's struct ended before `max_idle`.
    millpond_stats older = {.max_idle = 99};
    OK(millpond_pool_stats(pool, &older, offsetof(millpond_stats, max_idle), NULL));
    CHECK(older.acquired == 1 && older.max_idle == 99);
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_stats(pool, &stats.known, sizeof(void *), &error));
    SAYS(error.message, "sizeof(millpond_stats)");
    check_whole(pool, &fake);
}

static void *wait_until_closed(void *pool) {
    millpond_lease lease;
    GIVES(MILLPOND_POOL_CLOSED, millpond_acquire(pool, &lease, NULL));
    return NULL;
}

static void freeing_a_pool_fails_the_threads_that_wait_in_it(void) {
    for (int round = 0; round < 20; round++) {
        struct fake fake = {0};
        millpond_pool *pool = pool_from(fake_config(&fake, 1));
        millpond_lease lease;
        pthread_t waiters[4];
        OK(millpond_acquire(pool, &lease, NULL));
        for (int i = 0; i < 4; i++) waiters[i] = spawn(wait_until_closed, pool);
        AWAIT(stats_of(pool).waiting == 4);
        millpond_pool_free(pool);
        OK(millpond_release(&lease));
        for (int i = 0; i < 4; i++) pthread_join(waiters[i], NULL);
        check_gone(&fake);
    }
}

int main(void) {
    RUN(null_configs_and_calls);
    RUN(null_pools_and_results);
    RUN(leases_that_never_began_are_stale);
    RUN(a_copy_is_stale_even_once_the_resource_is_lent_again);
    RUN(leases_outlive_their_pool);
    RUN(a_refused_value_is_reported_until_it_is_put_right);
    RUN(bad_configs_name_the_option_and_the_value);
    RUN(bad_arguments_are_refused_even_when_a_resource_is_free);
    RUN(structs_travel_with_their_size);
    RUN(freeing_a_pool_fails_the_threads_that_wait_in_it);
}
