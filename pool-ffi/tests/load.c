/* How the pool grows and shrinks under many threads. */
#include "fake.h"

static atomic_int turn;

static void *give_up_or_discard(void *pool) {
    for (int i = 0; i < 20; i++) {
        millpond_lease lease;
        if (acquire_within(pool, 10, &lease, NULL) == MILLPOND_OK) OK(millpond_discard(&lease));
    }
    return NULL;
}

static void the_cap_holds_through_timeouts_and_discards(void) {
    struct fake fake = {.delay_ms = 50};
    millpond_pool *pool = pool_from(fake_config(&fake, 5));
    run_threads(10, give_up_or_discard, pool);
    CHECK(stats_of(pool).timeouts > 0);
    check_whole(pool, &fake);
    CHECK(fake.peak_live == 5);
}

static void *work_briefly(void *pool) {
    for (int i = 0; i < 20; i++) {
        millpond_lease lease;
        OK(millpond_acquire(pool, &lease, NULL));
        sleep_ms(1);
        OK(millpond_release(&lease));
    }
    return NULL;
}

static void no_more_are_made_than_there_are_workers(void) {
    struct fake fake = {.delay_ms = 50};
    millpond_pool *pool = pool_from(fake_config(&fake, 64));
    run_threads(8, work_briefly, pool);
    CHECK(fake.creates <= 8);
    check_whole(pool, &fake);
}

static void a_burst_makes_four_at_a_time(void) {
    struct fake fake = {.delay_ms = 50};
    millpond_pool *pool = pool_from(fake_config(&fake, 16));
    run_threads(100, work_briefly, pool);
    CHECK(fake.peak_creating <= 4 && fake.peak_live <= 16);
    check_whole(pool, &fake);
}

static atomic_int seats;
static atomic_bool has_shrunk;

static void *borrow_in_turn(void *pool) {
    millpond_lease lease;
    OK(millpond_acquire(pool, &lease, NULL));
    int seat = seats++;
    AWAIT(seats == 10);
    OK(millpond_release(&lease));
    for (; !has_shrunk; sleep_ms(2)) {
        if (turn % 10 != seat) continue;
        sleep_ms(40);
        take_all(pool, 1);
        turn++;
    }
    return NULL;
}

static void threads_that_take_turns_do_not_each_keep_a_resource(void) {
    struct fake fake = {0};
    millpond_config *config = fake_config(&fake, 10);
    millpond_config_set_idle_timeout_ms(config, 700);
    millpond_pool *pool = pool_from(config);
    pthread_t threads[10];
    for (int i = 0; i < 10; i++) threads[i] = spawn(borrow_in_turn, pool);
    AWAIT(turn > 10 && stats_of(pool).size <= 2);
    has_shrunk = true;
    for (int i = 0; i < 10; i++) pthread_join(threads[i], NULL);
    check_whole(pool, &fake);
}

static millpond_lease contested;
static pthread_barrier_t start;
static atomic_int releases;

static void *race_to_release(void *unused) {
    pthread_barrier_wait(&start);
    releases += millpond_release(&contested) == MILLPOND_OK;
    return unused;
}

static void of_threads_that_race_to_release_one_wins(void) {
    struct fake fake = {0};
    millpond_pool *pool = pool_from(fake_config(&fake, 1));
    pthread_barrier_init(&start, NULL, 2);
    for (int round = 1; round <= 200; round++) {
        OK(millpond_acquire(pool, &contested, NULL));
        run_threads(2, race_to_release, NULL);
        CHECK(releases == round);
    }
    check_whole(pool, &fake);
}

int main(void) {
    RUN(the_cap_holds_through_timeouts_and_discards);
    RUN(no_more_are_made_than_there_are_workers);
    RUN(a_burst_makes_four_at_a_time);
    RUN(threads_that_take_turns_do_not_each_keep_a_resource);
    RUN(of_threads_that_race_to_release_one_wins);
}
