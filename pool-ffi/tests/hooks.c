/* What hooks are given and may do, and what the pool says about them and about its loans. */
#include "fake.h"

static millpond_pool *the_pool;
static atomic_int reentries;

static void count_row(void *rows, const millpond_resource_info *row) {
    (void)row;
    ++*(int *)rows;
}

static void reenter(void) {
    int rows = 0;
    CHECK(stats_of(the_pool).max_size > 0);
    OK(millpond_pool_snapshot(the_pool, count_row, &rows, NULL));
    millpond_status resized = millpond_pool_resize(the_pool, 2, NULL);
    CHECK(resized == MILLPOND_OK || resized == MILLPOND_POOL_CLOSED);
    reentries++;
}

static millpond_status reentrant_create(void *user, millpond_call *call, void **resource) {
    reenter();
    return fake_create(user, call, resource);
}

static void reentrant_destroy(void *user, millpond_call *call, void *resource) {
    reenter();
    fake_destroy(user, call, resource);
}

static millpond_status reentrant_check(void *user, millpond_call *call, void *resource) {
    reenter();
    return fake_check(user, call, resource);
}

static bool reentrant_is_broken(void *user, millpond_call *call, void *resource) {
    CHECK(millpond_call_remaining_ms(call) == MILLPOND_NO_LIMIT);
    return reentrant_check(user, call, resource) != MILLPOND_OK;
}

static void reentrant_listener(void *user, const millpond_event *event) {
    (void)user, (void)event;
    reenter();
}

static void every_hook_may_call_its_pool_even_after_it_is_freed(void) {
    static struct fake fake;
    millpond_config *config = millpond_config_new(reentrant_create, reentrant_destroy, &fake);
    millpond_config_set_finalizer(config, fake_finalize);
    millpond_config_set_validate(config, reentrant_check);
    millpond_config_set_validate_after_ms(config, 0);
    millpond_config_set_reset(config, reentrant_check);
    millpond_config_set_is_broken(config, reentrant_is_broken);
    millpond_config_set_on_event(config, reentrant_listener);
    the_pool = pool_from(config);
    take_all(the_pool, 2);
    millpond_lease lease;
    OK(millpond_acquire(the_pool, &lease, NULL));
    millpond_pool_free(the_pool);
    int before = reentries;
    OK(millpond_release(&lease));
    check_gone(&fake);
    CHECK(reentries >= before + 2);
}

static atomic_bool aborted;

static millpond_status hang_until_aborted(void *user, millpond_call *call, void *resource) {
    (void)user, (void)resource;
    CHECK(millpond_call_remaining_ms(call) <= 50);
    AWAIT(aborted);
    CHECK(millpond_call_remaining_ms(call) == 0);
    return MILLPOND_OK;
}

static void note_abort(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    CHECK(((struct thing *)resource)->id == 1);
    aborted = true;
}

static void abort_unblocks_a_hook_that_is_past_its_deadline(void) {
    struct fake fake = {0};
    millpond_config *config = fake_config(&fake, 1);
    millpond_config_set_reset(config, hang_until_aborted);
    millpond_config_set_abort(config, note_abort);
    millpond_config_set_hook_timeout_ms(config, 50);
    millpond_pool *pool = pool_from(config);
    take_all(pool, 1);
    AWAIT(fake.destroyed == 1);
    millpond_pool_free(pool);
    check_gone(&fake);
}

static atomic_int payloads_made, payloads_freed, payloads_told;
static const char *failure_text;

static void free_payload(void *payload) {
    free(payload);
    payloads_freed++;
}

static millpond_status create_with_payload(void *user, millpond_call *call, void **resource) {
    (void)user, (void)resource;
    int64_t left = millpond_call_remaining_ms(call);
    CHECK(left > 5000 && left <= 30000);
    payloads_made += 2;
    millpond_call_fail_with(call, "superseded", strdup("first"), free_payload);
    millpond_call_fail_with(call, failure_text, strdup("mine"), free_payload);
    return 111;
}

static void see_payload(void *seen, void *payload, millpond_free_fn type) {
    CHECK(type == free_payload && strcmp(payload, "mine") == 0);
    ++*(int *)seen;
}

static void hear_failure(void *user, const millpond_event *event) {
    (void)user;
    CHECK(strcmp(event->pool_name, "a\nb") == 0 && strchr(event->message, '\n') == NULL);
    if (event->kind != MILLPOND_EVENT_HOOK_FAILURE) return;
    CHECK(strcmp(event->hook, "create") == 0 && strcmp(event->payload, "mine") == 0);
    CHECK(strcmp(event->cause, failure_text ? failure_text : "") == 0 && event->reason == NULL);
    CHECK(event->free_payload == free_payload);
    payloads_told++;
}

static millpond_error error_of_failing_with(const char *text) {
    millpond_config *config = millpond_config_new(create_with_payload, NULL, NULL);
    millpond_config_set_name(config, "a\nb");
    millpond_config_set_breaker_threshold(config, 1);
    millpond_config_set_on_event(config, hear_failure);
    millpond_pool *pool = pool_from(config);
    int seen = 0;
    millpond_error error;
    millpond_lease lease;
    millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
    options.on_payload = see_payload;
    options.context = &seen;
    failure_text = text;
    payloads_told = 0;
    GIVES(MILLPOND_UNAVAILABLE, millpond_pool_open(pool, &options, NULL));
    GIVES(MILLPOND_UNAVAILABLE, millpond_acquire_with(pool, &options, &lease, &error));
    CHECK(seen == 2 && error.status == MILLPOND_UNAVAILABLE && error.cause_status == 111);
    millpond_pool_free(pool);
    AWAIT(payloads_freed == payloads_made && payloads_told > 0);
    return error;
}

static void a_hooks_error_reaches_the_caller(void) {
    millpond_error error = error_of_failing_with("no %s%n route\n\x1b[2J");
    SAYS(error.message, "no %s%n route\\n");
    CHECK(strpbrk(error.message, "\n\x1b") == NULL && strcmp(error.cause, failure_text) == 0);

    error = error_of_failing_with(NULL);
    SAYS(error.message, "status 111");
}

static void long_text_is_cut_between_characters(void) {
    static char text[4 * 2000 + 2] = "x";
    for (size_t i = 0; i < 2000; i++) memcpy(text + 1 + 4 * i, "\xf0\x9f\x90\x9f", 5);
    millpond_error error = error_of_failing_with(text);
    SAYS(error.message, "\x90\x9f...");
    SAYS(error.cause, "\x90\x9f...");
    CHECK(strlen(error.message) < sizeof error.message && strlen(error.cause) < sizeof error.cause);
}

static char site[200];

static void check_row(void *rows, const millpond_resource_info *row) {
    CHECK(row->id == (uint64_t)++ * (int *)rows && row->uses == 1 && row->age_ms >= 20);
    if (row->id == 1) {
        CHECK(row->state == MILLPOND_STATE_IN_USE && strcmp(row->state_name, "in_use") == 0);
        CHECK(row->held_for_ms >= 20 && strcmp(row->site, site) == 0);
    } else {
        CHECK(row->state == MILLPOND_STATE_IDLE && row->last_use_ms >= 0);
        CHECK(row->held_for_ms == -1 && row->site == NULL);
    }
}

#define ACQUIRE_NOTING_SITE(pool, lease)                                                           \
    (snprintf(site, sizeof site, "%s:%d", __FILE__, __LINE__), millpond_acquire(pool, lease, NULL))

static void a_timeout_and_a_snapshot_name_the_holder(void) {
    struct fake fake = {.delay_ms = 5};
    millpond_pool *pool = pool_from(fake_config(&fake, 2));
    millpond_lease first, second, third;
    millpond_error error;
    OK(ACQUIRE_NOTING_SITE(pool, &first));
    sleep_ms(20);
    OK(millpond_acquire(pool, &second, NULL));
    GIVES(MILLPOND_ACQUIRE_TIMEOUT, acquire_within(pool, 50, &third, &error));
    SAYS(error.message, "2 of 2 in use");
    SAYS(error.message, site);
    SAYS(error.message, "itself");
    CHECK(error.cause_status == 0 && error.cause[0] == '\0');
    OK(millpond_release(&second));

    int rows = 0;
    OK(millpond_pool_snapshot(pool, check_row, &rows, NULL));
    CHECK(rows == 2 && stats_of(pool).wait_time_ms >= 50 && stats_of(pool).create_time_ms >= 10);
    OK(millpond_release(&first));
    check_whole(pool, &fake);
}

static atomic_int leaks;

static void hear_leak(void *user, const millpond_event *event) {
    (void)user;
    if (event->kind != MILLPOND_EVENT_LEAK) return;
    CHECK(event->is_warning && event->duration_ms >= 10 && strcmp(event->site, site) == 0);
    leaks++;
}

static void leak_with(millpond_event_fn listener) {
    struct fake fake = {0};
    millpond_config *config = fake_config(&fake, 1);
    millpond_config_set_warn_leak_after_ms(config, 20);
    millpond_config_set_on_event(config, listener);
    millpond_pool *pool = pool_from(config);
    millpond_lease lease;
    OK(ACQUIRE_NOTING_SITE(pool, &lease));
    AWAIT(stats_of(pool).leaks == 1);
    OK(millpond_release(&lease));
    millpond_pool_free(pool);
    check_gone(&fake);
}

static void a_leak_goes_to_the_listener_or_else_to_stderr(void) {
    char logged[1000] = "";
    int saved = dup(STDERR_FILENO), ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    leak_with(hear_leak);
    leak_with(NULL);
    CHECK(dup2(saved, STDERR_FILENO) >= 0 && close(ends[1]) == 0);
    CHECK(leaks == 1 && read(ends[0], logged, sizeof logged - 1) > 0);
    SAYS(logged, site);
    CHECK(strchr(logged, '\n') == logged + strlen(logged) - 1);
}

static millpond_status fail_with_a_password(void *user, millpond_call *call, void **resource) {
    (void)user, (void)resource;
    return millpond_call_fail_permanently(call, "no entry to postgres://app:hunter2@db/shop");
}

static void a_password_in_a_hooks_error_is_masked(void) {
    millpond_config *config = millpond_config_new(fail_with_a_password, NULL, NULL);
    millpond_config_set_on_event(config, ignore_event);
    millpond_pool *pool = pool_from(config);
    millpond_lease lease;
    millpond_error error;
    GIVES(MILLPOND_UNAVAILABLE, millpond_acquire(pool, &lease, &error));
    SAYS(error.message, "postgres://app:***@db/shop");
    millpond_pool_free(pool);
}

static millpond_status create_null(void *user, millpond_call *call, void **resource) {
    (void)user;
    millpond_call_fail(call, "the first address failed, and the second worked");
    *resource = NULL;
    return MILLPOND_OK;
}

static void a_resource_may_be_null_and_need_no_destroy(void) {
    millpond_pool *pool = pool_from(millpond_config_new(create_null, NULL, NULL));
    millpond_lease lease;
    OK(millpond_acquire(pool, &lease, NULL));
    OK(millpond_discard(&lease));
    AWAIT(stats_of(pool).destroyed == 1);
    millpond_pool_free(pool);
}

static void the_finalizer_waits_for_the_config_and_all_its_pools(void) {
    struct fake fake = {0};
    millpond_config *config = millpond_config_new(fake_create, fake_destroy, &fake);
    millpond_pool *first, *second;
    OK(millpond_pool_new(config, &first, NULL));
    OK(millpond_config_set_finalizer(config, fake_finalize));
    OK(millpond_pool_new(config, &second, NULL));
    take_all(first, 2);
    millpond_pool_free(second);
    millpond_config_free(config);
    CHECK(fake.finalized == 0);
    millpond_pool_free(first);
    CHECK(fake.destroyed == 2);
    check_gone(&fake);
}

static void a_free_that_runs_out_of_time_loses_nothing(void) {
    static struct fake fake = {.hangs = true};
    millpond_config *config = fake_config(&fake, 1);
    millpond_config_set_create_timeout_ms(config, MILLPOND_NO_LIMIT);
    millpond_pool *pool = pool_from(config);
    millpond_lease lease;
    millpond_error error;
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_pool_free_within(NULL, 0, NULL));
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_free_within(pool, -1, &error));
    SAYS(error.message, "timeout");
    GIVES(MILLPOND_NOT_READY, millpond_try_acquire(pool, &lease, NULL));
    AWAIT(fake.creating == 1);
    double began = now_ms();
    OK(millpond_pool_free_within(pool, 10, NULL));
    CHECK(now_ms() - began < 20e3 && fake.finalized == 0);
    fake.hangs = false;
    check_gone(&fake);
    CHECK(fake.destroyed == 1);
}

static void a_free_with_no_limit_waits_for_hooks_but_not_for_leases(void) {
    struct fake fake = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 2));
    millpond_lease lease;
    take_all(pool, 2);
    OK(millpond_acquire(pool, &lease, NULL));
    fake.delay_ms = 50;
    OK(millpond_pool_free_within(pool, MILLPOND_NO_LIMIT, NULL));
    CHECK(fake.destroyed == 1);
    OK(millpond_release(&lease));
    check_gone(&fake);
}

static _Atomic(millpond_pool *) doomed;

static bool free_the_pool_and_fail(void *user, millpond_call *call, void *resource) {
    (void)user, (void)resource;
    millpond_pool *pool = atomic_exchange(&doomed, NULL);
    if (!pool) return false;
    millpond_pool_free(pool);
    return millpond_call_fail(call, "broken") != MILLPOND_OK;
}

/* It runs on the borrower's thread, which is then the last to hold the pool. */
static void outlast_the_destroy(void *user, const millpond_event *event) {
    if (event->kind != MILLPOND_EVENT_HOOK_FAILURE) return;
    AWAIT(((struct fake *)user)->destroyed == 1);
    sleep_ms(50);
}

static void a_pool_may_be_freed_while_a_borrower_is_in_is_broken(void) {
    struct fake fake = {0};
    millpond_config *config = fake_config(&fake, 1);
    millpond_config_set_is_broken(config, free_the_pool_and_fail);
    millpond_config_set_on_event(config, outlast_the_destroy);
    millpond_pool *pool = pool_from(config);
    millpond_lease lease;
    take_all(pool, 1);
    doomed = pool;
    GIVES(MILLPOND_POOL_CLOSED, millpond_acquire(pool, &lease, NULL));
    check_gone(&fake);
}

int main(void) {
    RUN(a_pool_may_be_freed_while_a_borrower_is_in_is_broken);
    RUN(every_hook_may_call_its_pool_even_after_it_is_freed);
    RUN(abort_unblocks_a_hook_that_is_past_its_deadline);
    RUN(a_hooks_error_reaches_the_caller);
    RUN(a_password_in_a_hooks_error_is_masked);
    RUN(long_text_is_cut_between_characters);
    RUN(a_timeout_and_a_snapshot_name_the_holder);
    RUN(a_leak_goes_to_the_listener_or_else_to_stderr);
    RUN(a_resource_may_be_null_and_need_no_destroy);
    RUN(the_finalizer_waits_for_the_config_and_all_its_pools);
    RUN(a_free_that_runs_out_of_time_loses_nothing);
    RUN(a_free_with_no_limit_waits_for_hooks_but_not_for_leases);
}
