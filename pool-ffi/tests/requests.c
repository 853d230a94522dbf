/* The acquire that does not block. */
#include "fake.h"

struct caller {
    millpond_request *request;
    millpond_lease lease;
    atomic_int notified;
};

static void count_notify(void *caller) { ((struct caller *)caller)->notified++; }

static void queue_with(millpond_pool *pool, struct caller *caller, millpond_notify_fn notify,
                       const millpond_acquire_options *options) {
    caller->notified = 0;
    GIVES(MILLPOND_NOT_READY, millpond_acquire_start(pool, options, notify, caller,
                                                     &caller->request, &caller->lease, NULL));
}

static millpond_status finish(struct caller *caller, millpond_error *error) {
    AWAIT(caller->notified > 0);
    millpond_status status = millpond_request_poll(caller->request, &caller->lease, error);
    millpond_request_free(caller->request);
    return status;
}

static struct fake fake;
static millpond_lease held;

/* A pool of one, whose resource is in `held`. */
static millpond_pool *busy_pool(void) {
    fake = (struct fake){0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    OK(millpond_acquire(pool, &held, NULL));
    return pool;
}

static void a_free_resource_needs_no_request(void) {
    millpond_pool *pool = busy_pool();
    struct caller a = {0};
    OK(millpond_release(&held));
    OK(millpond_acquire_start(pool, NULL, count_notify, &a, &a.request, &a.lease, NULL));
    CHECK(a.request == NULL && a.notified == 0 && id_of(&a.lease) == 1);
    OK(millpond_release(&a.lease));
    check_whole(pool, &fake);
}

static void a_request_gives_its_result_once(void) {
    millpond_pool *pool = busy_pool();
    struct caller a;
    queue_with(pool, &a, count_notify, NULL);
    GIVES(MILLPOND_NOT_READY, millpond_request_poll(a.request, &a.lease, NULL));
    OK(millpond_release(&held));
    CHECK(a.notified == 1);
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_request_poll(a.request, NULL, NULL));
    OK(millpond_request_poll(a.request, &a.lease, NULL));
    GIVES(MILLPOND_CONFIG_ERROR, finish(&a, NULL));
    OK(millpond_release(&a.lease));
    check_whole(pool, &fake);
}

static void a_cancelled_request_passes_its_resource_on(void) {
    millpond_pool *pool = busy_pool();
    struct caller a, b, c;
    queue_with(pool, &a, count_notify, NULL);
    queue_with(pool, &b, count_notify, NULL);
    queue_with(pool, &c, count_notify, NULL);
    millpond_request_free(a.request);
    CHECK(stats_of(pool).waiting == 2);
    OK(millpond_release(&held));
    CHECK(a.notified == 0 && b.notified == 1 && c.notified == 0);
    millpond_request_free(b.request);
    OK(finish(&c, NULL));
    CHECK(id_of(&c.lease) == 1 && fake.creates == 1);
    OK(millpond_release(&c.lease));
    check_whole(pool, &fake);
}

static void timeouts_and_priorities_hold(void) {
    millpond_pool *pool = busy_pool();
    struct caller plain, hasty, urgent;
    millpond_error error;
    millpond_acquire_options brief = MILLPOND_ACQUIRE_OPTIONS_INIT, first = brief;
    brief.timeout_ms = 20;
    first.priority = 1;
    queue_with(pool, &plain, count_notify, NULL);
    queue_with(pool, &urgent, count_notify, &first);
    hasty.notified = 0;
    millpond_status status = millpond_acquire_start(pool, &brief, count_notify, &hasty,
                                                    &hasty.request, &hasty.lease, &error);
    GIVES(MILLPOND_ACQUIRE_TIMEOUT, status == MILLPOND_NOT_READY ? finish(&hasty, &error) : status);
    SAYS(error.message, "1 of 1 in use");
    OK(millpond_release(&held));
    OK(finish(&urgent, NULL));
    OK(millpond_release(&urgent.lease));
    OK(finish(&plain, NULL));
    OK(millpond_release(&plain.lease));
    check_whole(pool, &fake);
}

static void requests_outlive_their_pool(void) {
    millpond_pool *pool = busy_pool();
    struct caller served, unpolled, failed;
    queue_with(pool, &served, count_notify, NULL);
    queue_with(pool, &unpolled, count_notify, NULL);
    queue_with(pool, &failed, count_notify, NULL);
    OK(millpond_release(&held));
    millpond_pool_free(pool);
    GIVES(MILLPOND_POOL_CLOSED, finish(&failed, NULL));
    millpond_request_free(unpolled.request);
    millpond_request_free(served.request);
    check_gone(&fake);
}

static void finish_inside_notify(void *context) {
    struct caller *caller = context;
    OK(millpond_request_poll(caller->request, &caller->lease, NULL));
    millpond_request_free(caller->request);
    OK(millpond_release(&caller->lease));
    caller->notified++;
}

static void notify_may_poll_and_free(void) {
    millpond_pool *pool = busy_pool();
    struct caller a, b;
    queue_with(pool, &a, finish_inside_notify, NULL);
    queue_with(pool, &b, finish_inside_notify, NULL);
    OK(millpond_discard(&held));
    AWAIT(a.notified == 1 && b.notified == 1);
    check_whole(pool, &fake);
}

static void notify_slowly(void *caller) {
    count_notify(caller);
    sleep_ms(50);
    count_notify(caller);
}

static void free_waits_for_a_notify_that_is_running(void) {
    millpond_pool *pool = busy_pool();
    struct caller a;
    queue_with(pool, &a, notify_slowly, NULL);
    OK(millpond_discard(&held));
    AWAIT(a.notified > 0);
    millpond_request_free(a.request);
    CHECK(a.notified == 2);
    check_whole(pool, &fake);
}

static struct caller *interrupted;

static bool poll_and_free_from_a_hook(void *user, millpond_call *call, void *resource) {
    millpond_lease unused;
    struct caller *caller = interrupted;
    (void)user, (void)call, (void)resource;
    if (!caller) return false;
    interrupted = NULL;
    GIVES(MILLPOND_NOT_READY, millpond_request_poll(caller->request, &unused, NULL));
    millpond_request_free(caller->request);
    return true;
}

static void a_hook_may_cancel_the_request_whose_poll_runs_it(void) {
    struct caller a;
    fake = (struct fake){0};
    millpond_config *config = fake_config(&fake, 1);
    millpond_config_set_is_broken(config, poll_and_free_from_a_hook);
    millpond_pool *pool = pool_from(config);
    OK(millpond_acquire(pool, &held, NULL));
    queue_with(pool, &a, count_notify, NULL);
    OK(millpond_release(&held));
    fake.hangs = true;
    interrupted = &a;
    GIVES(MILLPOND_NOT_READY, millpond_request_poll(a.request, &a.lease, NULL));
    CHECK(interrupted == NULL && stats_of(pool).waiting == 0);
    check_whole(pool, &fake);
}

static void a_long_queue_is_served_in_order(void) {
    enum { CALLERS = 10000 };
    static struct caller callers[CALLERS];
    millpond_pool *pool = busy_pool();
    for (int i = 0; i < CALLERS; i++) queue_with(pool, &callers[i], count_notify, NULL);
    OK(millpond_release(&held));
    for (int i = 0; i < CALLERS; i++) {
        OK(finish(&callers[i], NULL));
        OK(millpond_release(&callers[i].lease));
    }
    check_whole(pool, &fake);
}

/* In each round three callers come and one is served. A caller cancels after ten rounds. */
static void the_newest_is_served_while_requests_are_cancelled(void) {
    enum { EACH_ROUND = 3, PATIENCE = 10 * EACH_ROUND, CALLERS = 500 * EACH_ROUND };
    static struct caller callers[CALLERS];
    millpond_pool *pool = busy_pool();
    int arrived = 0, gone = 0, served = 0;
    while (served != arrived - 1 && arrived < CALLERS) {
        for (int i = 0; i < EACH_ROUND; i++)
            queue_with(pool, &callers[arrived++], count_notify, NULL);
        for (; gone < arrived - PATIENCE; gone++) millpond_request_free(callers[gone].request);
        sleep_ms(10);
        OK(millpond_release(&held));
        for (served = gone; !callers[served].request || !callers[served].notified;) served++;
        OK(finish(&callers[served], NULL));
        held = callers[served].lease;
        callers[served].request = NULL;
    }
    CHECK(served == arrived - 1 && stats_of(pool).overloaded);
    for (; gone < arrived; gone++) millpond_request_free(callers[gone].request);
    OK(millpond_release(&held));
    check_whole(pool, &fake);
}

int main(void) {
    RUN(a_free_resource_needs_no_request);
    RUN(a_request_gives_its_result_once);
    RUN(a_cancelled_request_passes_its_resource_on);
    RUN(timeouts_and_priorities_hold);
    RUN(requests_outlive_their_pool);
    RUN(notify_may_poll_and_free);
    RUN(free_waits_for_a_notify_that_is_running);
    RUN(a_hook_may_cancel_the_request_whose_poll_runs_it);
    RUN(a_long_queue_is_served_in_order);
    RUN(the_newest_is_served_while_requests_are_cancelled);
}
