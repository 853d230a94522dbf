/* The process-wide pool. */
#include "fake.h"

enum { RACERS = 16 };

static void configure_with(millpond_status (*how)(const millpond_config *, millpond_error *),
                           struct fake *fake, int64_t max_size) {
    millpond_config *config = fake_config(fake, max_size);
    OK(how(config, NULL));
    millpond_config_free(config);
}

static void unconfigured_it_says_what_to_call(void) {
    millpond_error error;
    millpond_lease lease;
    millpond_request *request;
    millpond_pool *pool = millpond_global();
    GIVES(MILLPOND_CONFIG_ERROR, millpond_acquire(pool, &lease, &error));
    SAYS(error.message, "millpond_global_init");
    GIVES(MILLPOND_CONFIG_ERROR, millpond_try_acquire(pool, &lease, NULL));
    GIVES(MILLPOND_CONFIG_ERROR, millpond_pool_close(pool, 0, NULL, NULL));
    GIVES(MILLPOND_CONFIG_ERROR,
          millpond_acquire_start(pool, NULL, ignore_notify, NULL, &request, &lease, NULL));
    millpond_pool_free(pool);
}

static pthread_barrier_t start;
static struct fake *_Atomic winner;

static void *race_to_configure(void *fake) {
    millpond_error error;
    millpond_config *config = fake_config(fake, 2);
    pthread_barrier_wait(&start);
    if (millpond_global_init(config, &error) == MILLPOND_OK) {
        CHECK(atomic_exchange(&winner, fake) == NULL);
    } else {
        GIVES(MILLPOND_CONFIG_ERROR, error.status);
        SAYS(error.message, "millpond_global_replace");
    }
    millpond_config_free(config);
    return NULL;
}

static void of_threads_that_race_to_configure_one_wins(void) {
    pthread_barrier_init(&start, NULL, RACERS);
    for (int round = 0; round < 20; round++) {
        struct fake fakes[RACERS] = {0};
        pthread_t threads[RACERS];
        winner = NULL;
        for (int i = 0; i < RACERS; i++) threads[i] = spawn(race_to_configure, &fakes[i]);
        for (int i = 0; i < RACERS; i++) pthread_join(threads[i], NULL);
        CHECK(winner != NULL);
        check_whole(millpond_global(), winner);
        for (int i = 0; i < RACERS; i++) {
            CHECK(fakes[i].finalized == 1 && fakes[i].made == (&fakes[i] == winner ? 2 : 0));
        }
    }
}

static void *borrow_once(void *pool) {
    take_all(pool, 1);
    return NULL;
}

static void replace_moves_the_waiters_and_drains_the_old_pool(void) {
    struct fake old = {0}, next = {0};
    millpond_pool *kept = millpond_global();
    millpond_lease lease, later;
    millpond_request *request;
    configure_with(millpond_global_init, &old, 1);
    OK(millpond_acquire(kept, &lease, NULL));
    pthread_t waiter = spawn(borrow_once, kept);
    GIVES(MILLPOND_NOT_READY,
          millpond_acquire_start(kept, NULL, ignore_notify, NULL, &request, &later, NULL));
    AWAIT(stats_of(kept).waiting == 2);

    configure_with(millpond_global_replace, &next, 3);
    pthread_join(waiter, NULL);
    AWAIT(millpond_request_poll(request, &later, NULL) == MILLPOND_OK);
    millpond_request_free(request);
    CHECK(millpond_global() == kept && stats_of(kept).acquired == 2 && old.destroyed == 0);
    OK(millpond_release(&later));
    OK(millpond_release(&lease));
    check_gone(&old);
    check_whole(kept, &next);
}

static void once_closed_it_can_be_configured_again(void) {
    struct fake old = {0}, next = {0};
    millpond_lease lease;
    configure_with(millpond_global_init, &old, 1);
    take_all(millpond_global(), 1);
    OK(millpond_pool_close(millpond_global(), MILLPOND_DEFAULT_TIMEOUT, NULL, NULL));
    GIVES(MILLPOND_POOL_CLOSED, millpond_acquire(millpond_global(), &lease, NULL));
    configure_with(millpond_global_init, &next, 1);
    check_gone(&old);
    check_whole(millpond_global(), &next);
    GIVES(MILLPOND_POOL_CLOSED, millpond_acquire(millpond_global(), &lease, NULL));
}

static atomic_bool is_over;

static void *borrow_without_fail(void *unused) {
    while (!is_over) {
        millpond_lease lease;
        OK(millpond_acquire(millpond_global(), &lease, NULL));
        hold(&lease);
        sched_yield();
        let_go(&lease);
        OK(millpond_release(&lease));
    }
    return unused;
}

static void no_caller_fails_while_it_is_replaced_under_load(void) {
    static struct fake fakes[50];
    pthread_t threads[4];
    configure_with(millpond_global_init, &fakes[0], 2);
    for (int i = 0; i < 4; i++) threads[i] = spawn(borrow_without_fail, NULL);
    for (int i = 1; i < 50; i++) {
        AWAIT(fakes[i - 1].made > 0);
        configure_with(millpond_global_replace, &fakes[i], 2);
    }
    is_over = true;
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    millpond_pool_free(millpond_global());
    for (int i = 0; i < 50; i++) check_gone(&fakes[i]);
}

int main(void) {
    RUN(unconfigured_it_says_what_to_call);
    RUN(of_threads_that_race_to_configure_one_wins);
    RUN(replace_moves_the_waiters_and_drains_the_old_pool);
    RUN(once_closed_it_can_be_configured_again);
    RUN(no_caller_fails_while_it_is_replaced_under_load);
}
