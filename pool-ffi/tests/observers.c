/* Observers: what they are told, until when, and who frees their context. */
#include "fake.h"

struct tally {
    atomic_int acquires, releases, creates, finalized;
    _Atomic double waited_ms, held_ms;
    /* The first letter of the pool's name in the last create event. */
    atomic_char creator;
    millpond_observation *observation;
};

static void on_acquire(void *context, double waited_ms) {
    struct tally *tally = context;
    CHECK(tally->finalized == 0);
    tally->waited_ms = waited_ms;
    tally->acquires++;
}

static void on_release(void *context, double held_ms) {
    struct tally *tally = context;
    CHECK(tally->finalized == 0);
    tally->held_ms = held_ms;
    tally->releases++;
}

static void on_event(void *context, const millpond_event *event) {
    struct tally *tally = context;
    CHECK(tally->finalized == 0);
    if (event->kind != MILLPOND_EVENT_CREATE) return;
    tally->creator = event->pool_name[0];
    tally->creates++;
}

static void finalize(void *context) { ((struct tally *)context)->finalized++; }

static millpond_observer observer_of(struct tally *tally) {
    millpond_observer observer = MILLPOND_OBSERVER_INIT;
    observer.on_acquire = on_acquire;
    observer.on_release = on_release;
    observer.on_event = on_event;
    observer.context = tally;
    observer.finalize = finalize;
    return observer;
}

static void observe(millpond_pool *pool, struct tally *tally) {
    const millpond_observer observer = observer_of(tally);
    OK(millpond_pool_observe(pool, &observer, &tally->observation, NULL));
}

static void stop(struct tally *tally) {
    millpond_observation_stop(tally->observation);
    millpond_observation_free(tally->observation);
    AWAIT(tally->finalized > 0);
    CHECK(tally->finalized == 1);
}

static void an_observer_is_told_of_waits_loans_and_events_until_it_is_stopped(void) {
    struct fake fake = {.delay_ms = 30};
    struct tally tally = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    observe(pool, &tally);
    millpond_lease lease;
    const double asked = now_ms();
    OK(millpond_acquire(pool, &lease, NULL));
    CHECK(tally.acquires == 1 && tally.releases == 0);
    CHECK(tally.waited_ms >= 30 && tally.waited_ms <= now_ms() - asked);
    sleep_ms(20);
    millpond_lease copy = lease;
    OK(millpond_release(&lease));
    GIVES(MILLPOND_STALE_LEASE, millpond_release(&copy));
    CHECK(tally.releases == 1 && tally.held_ms >= 20 && tally.held_ms <= now_ms() - asked - 30);
    AWAIT(tally.creates == 1);

    millpond_observation_stop(tally.observation);
    take_all(pool, 1);
    CHECK(tally.acquires == 1 && tally.releases == 1);
    stop(&tally);
    check_whole(pool, &fake);
}

static void every_way_to_begin_or_end_a_loan_is_told_once(void) {
    struct fake fake = {0};
    struct tally tally = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    take_all(pool, 1);
    observe(pool, &tally);
    millpond_lease lease, next;
    millpond_request *request;
    OK(millpond_try_acquire(pool, &lease, NULL));
    GIVES(MILLPOND_ACQUIRE_TIMEOUT, acquire_within(pool, 0, &next, NULL));
    GIVES(MILLPOND_NOT_READY,
          millpond_acquire_start(pool, NULL, ignore_notify, NULL, &request, &next, NULL));
    OK(millpond_discard(&lease));
    AWAIT(millpond_request_poll(request, &next, NULL) == MILLPOND_OK);
    millpond_request_free(request);
    OK(millpond_lease_end(&next, MILLPOND_END_ERROR));
    CHECK(tally.acquires == 2 && tally.releases == 2);
    stop(&tally);
    check_whole(pool, &fake);
}

static void an_observer_that_is_never_stopped_goes_with_its_pool(void) {
    struct fake fake = {0};
    struct tally unnamed = {0}, kept = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    millpond_observer observer = observer_of(&unnamed);
    observer.on_acquire = NULL;
    observer.on_event = NULL;
    OK(millpond_pool_observe(pool, &observer, NULL, NULL));
    observe(pool, &kept);
    millpond_lease lease;
    OK(millpond_acquire(pool, &lease, NULL));
    millpond_pool_free(pool);
    OK(millpond_release(&lease));
    CHECK(unnamed.acquires == 0 && unnamed.releases == 1 && kept.releases == 1);
    AWAIT(unnamed.finalized == 1 && kept.finalized == 1);
    stop(&kept);
    check_gone(&fake);
}

static void stop_from_inside(void *context, double waited_ms) {
    struct tally *tally = context;
    millpond_observation_stop(tally->observation);
    on_acquire(context, waited_ms);
}

static void an_observer_may_stop_itself(void) {
    struct fake fake = {0};
    struct tally tally = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    millpond_observer observer = observer_of(&tally);
    observer.on_acquire = stop_from_inside;
    OK(millpond_pool_observe(pool, &observer, &tally.observation, NULL));
    take_all(pool, 1);
    CHECK(tally.acquires == 1 && tally.releases == 0);
    stop(&tally);
    check_whole(pool, &fake);
}

static atomic_bool done;

static void *borrow_until_done(void *pool) {
    while (!done) take_all(pool, 1);
    return NULL;
}

static void no_callback_follows_finalize_while_threads_borrow(void) {
    struct fake fake = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 2));
    const pthread_t threads[] = {spawn(borrow_until_done, pool), spawn(borrow_until_done, pool)};
    struct tally tallies[50] = {0};
    for (int i = 0; i < 50; i++) {
        observe(pool, &tallies[i]);
        AWAIT(tallies[i].acquires > 0);
        stop(&tallies[i]);
    }
    done = true;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    check_whole(pool, &fake);
}

static void a_refused_observer_is_finalized_if_it_could_be_read(void) {
    struct fake fake = {0};
    struct tally tally = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    millpond_error error;
    millpond_observer observer = observer_of(&tally);
    tally.observation = (millpond_observation *)&tally;
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_pool_observe(pool, NULL, &tally.observation, NULL));
    CHECK(tally.observation == NULL);
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_pool_observe(NULL, &observer, NULL, NULL));
    CHECK(tally.finalized == 1);
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_observe(millpond_global(), &observer, NULL, &error));
    SAYS(error.message, "millpond_global_init");
    CHECK(tally.finalized == 2);

    observer.on_acquire = observer.on_release = NULL;
    observer.on_event = NULL;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_observe(pool, &observer, NULL, &error));
    SAYS(error.message, "on_acquire, on_release or on_event");
    CHECK(tally.finalized == 3);
    observer.struct_size = 0;
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_observe(pool, &observer, NULL, &error));
    SAYS(error.message, "MILLPOND_OBSERVER_INIT");
    CHECK(tally.finalized == 3);

    millpond_observation_stop(NULL);
    millpond_observation_free(NULL);
    check_whole(pool, &fake);
}

static void become_singleton(struct fake *fake, const char *name) {
    millpond_config *config = fake_config(fake, 1);
    OK(millpond_config_set_name(config, name));
    OK(millpond_global_replace(config, NULL));
    millpond_config_free(config);
}

static void the_singletons_observers_follow_replace(void) {
    struct fake first = {0}, second = {0};
    struct tally tally = {0};
    become_singleton(&first, "a");
    observe(millpond_global(), &tally);
    take_all(millpond_global(), 1);
    AWAIT(tally.creator == 'a');
    become_singleton(&second, "b");
    take_all(millpond_global(), 1);
    AWAIT(tally.creator == 'b');
    check_gone(&first);
    CHECK(tally.acquires == 2 && tally.releases == 2 && tally.finalized == 0);
    stop(&tally);
    check_whole(millpond_global(), &second);
}

int main(void) {
    RUN(an_observer_is_told_of_waits_loans_and_events_until_it_is_stopped);
    RUN(every_way_to_begin_or_end_a_loan_is_told_once);
    RUN(an_observer_that_is_never_stopped_goes_with_its_pool);
    RUN(an_observer_may_stop_itself);
    RUN(no_callback_follows_finalize_while_threads_borrow);
    RUN(a_refused_observer_is_finalized_if_it_could_be_read);
    RUN(the_singletons_observers_follow_replace);
}
