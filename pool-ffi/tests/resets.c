/* Resets in two steps. */
#include "fake.h"

static atomic_int progress, finishes, failures;
static atomic_bool has_reply;
static const char *expected_failure;

static millpond_status send_reset(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    return start_reset(resource, progress);
}

static millpond_status finish_reset(void *user, millpond_call *call, void *resource) {
    (void)user;
    finishes++;
    while (!has_reply && millpond_call_remaining_ms(call) > 0) sleep_ms(1);
    return has_reply ? await_reply(resource, call, 0) : MILLPOND_RESET_PENDING;
}

static millpond_status refuse_reply(void *user, millpond_call *call, void *resource) {
    (void)user, (void)resource;
    return millpond_call_fail(call, "a bad reply");
}

static void note_failure(void *user, const millpond_event *event) {
    (void)user;
    if (event->kind != MILLPOND_EVENT_HOOK_FAILURE) return;
    CHECK(expected_failure != NULL);
    SAYS(event->message, expected_failure);
    failures++;
}

static millpond_pool *pool_of_one(struct fake *fake, millpond_check_fn finish) {
    millpond_config *config = fake_config(fake, 1);
    OK(millpond_config_set_reset(config, send_reset));
    OK(millpond_config_set_finish_reset(config, finish));
    OK(millpond_config_set_hook_timeout_ms(config, MILLPOND_NO_LIMIT));
    OK(millpond_config_set_on_event(config, note_failure));
    finishes = failures = 0;
    has_reply = false;
    return pool_from(config);
}

static void nobody_is_lent_a_resource_before_its_reply(void) {
    for (progress = MILLPOND_RESET_PENDING; progress <= MILLPOND_RESET_DEFERRED; progress++) {
        struct fake fake = {0};
        millpond_pool *pool = pool_of_one(&fake, finish_reset);
        take_all(pool, 1);
        millpond_lease lease;
        millpond_error error;
        millpond_request *request;
        GIVES(MILLPOND_ACQUIRE_TIMEOUT, acquire_within(pool, 30, &lease, &error));
        SAYS(error.message, "1 being reset");
        GIVES(MILLPOND_NOT_READY, millpond_try_acquire(pool, &lease, NULL));
        GIVES(MILLPOND_NOT_READY,
              millpond_acquire_start(pool, NULL, ignore_notify, NULL, &request, &lease, NULL));
        has_reply = true;
        AWAIT(millpond_request_poll(request, &lease, NULL) == MILLPOND_OK);
        millpond_request_free(request);
        hold(&lease);
        let_go(&lease);
        OK(millpond_release(&lease));
        check_whole(pool, &fake);
        CHECK(fake.made == 1);
    }
}

static void a_reset_that_is_done_needs_no_second_step(void) {
    struct fake fake = {0};
    progress = MILLPOND_OK;
    millpond_pool *pool = pool_of_one(&fake, finish_reset);
    take_all(pool, 1);
    check_whole(pool, &fake);
    CHECK(fake.made == 1 && finishes == 0);
}

static void check_each_reset_fails(millpond_check_fn finish, const char *why) {
    expected_failure = why;
    struct fake fake = {0};
    millpond_pool *pool = pool_of_one(&fake, finish);
    take_all(pool, 1);
    take_all(pool, 1);
    CHECK(fake.made == 2);
    AWAIT(failures > 0);
    check_whole(pool, &fake);
}

static void a_bad_reply_retires_the_resource(void) {
    progress = MILLPOND_RESET_PENDING;
    check_each_reset_fails(refuse_reply, "a bad reply");
}

static void without_finish_reset_its_statuses_are_failures(void) {
    progress = MILLPOND_RESET_PENDING;
    check_each_reset_fails(NULL, "status 11");
    progress = MILLPOND_RESET_DEFERRED;
    check_each_reset_fails(NULL, "status 12");
}

static void finish_reset_without_reset_is_refused(void) {
    millpond_config *config = millpond_config_new(fake_create, NULL, NULL);
    OK(millpond_config_set_finish_reset(config, finish_reset));
    millpond_pool *pool;
    millpond_error error;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_new(config, &pool, &error));
    SAYS(error.message, "finish_reset needs a reset");
    millpond_config_free(config);
}

int main(void) {
    RUN(nobody_is_lent_a_resource_before_its_reply);
    RUN(a_reset_that_is_done_needs_no_second_step);
    RUN(a_bad_reply_retires_the_resource);
    RUN(without_finish_reset_its_statuses_are_failures);
    RUN(finish_reset_without_reset_is_refused);
}
