/* A factory that counts, can be told to misbehave, and checks that nobody shares a resource. */
#ifndef FAKE_H
#define FAKE_H

#include "check.h"

#include <pthread.h>
#include <stdatomic.h>

struct fake {
    atomic_int creates, made, destroyed, finalized;
    atomic_int live, peak_live, creating, peak_creating;
    atomic_int delay_ms;
    atomic_bool fails, hangs;
};

struct thing {
    int id;
    pid_t maker;
    atomic_bool held;
    /* Not atomic, so that ThreadSanitizer sees a hand-over that orders nothing. */
    long uses;
    bool has_unread_reply;
};

static inline void count_up(atomic_int *count, atomic_int *peak) {
    int now = ++*count, seen = *peak;
    while (seen < now && !atomic_compare_exchange_weak(peak, &seen, now)) continue;
}

static inline millpond_status fake_create(void *user, millpond_call *call, void **resource) {
    struct fake *fake = user;
    int id = ++fake->creates;
    count_up(&fake->live, &fake->peak_live);
    count_up(&fake->creating, &fake->peak_creating);
    if (fake->delay_ms) sleep_ms(fake->delay_ms);
    while (fake->hangs) sleep_ms(1);
    fake->creating--;
    if (fake->fails) {
        fake->live--;
        return millpond_call_fail(call, "boom");
    }
    struct thing *thing = malloc(sizeof *thing);
    CHECK(thing != NULL);
    *thing = (struct thing){.id = id, .maker = getpid()};
    *resource = thing;
    fake->made++;
    return MILLPOND_OK;
}

/* For any hook: the resource is this process's, and has no borrower. */
static inline void inspect(struct thing *thing) {
    CHECK(thing->maker == getpid() && !atomic_load_explicit(&thing->held, memory_order_relaxed));
    thing->uses++;
}

static inline void fake_destroy(void *user, millpond_call *call, void *resource) {
    struct fake *fake = user;
    (void)call;
    inspect(resource);
    CHECK(fake->finalized == 0);
    if (fake->delay_ms) sleep_ms(fake->delay_ms);
    free(resource);
    fake->live--;
    fake->destroyed++;
}

static inline millpond_status fake_check(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    inspect(resource);
    return MILLPOND_OK;
}

/* A `reset` that says `progress`. */
static inline millpond_status start_reset(struct thing *thing, millpond_status progress) {
    inspect(thing);
    CHECK(!thing->has_unread_reply);
    thing->has_unread_reply = progress != MILLPOND_OK;
    return progress;
}

/* A `finish_reset` whose reply comes after `delay_ms` more. */
static inline millpond_status await_reply(struct thing *thing, millpond_call *call, long delay_ms) {
    inspect(thing);
    CHECK(thing->has_unread_reply);
    int64_t left = millpond_call_remaining_ms(call);
    if (delay_ms > 0 && left > 0) sleep_ms(delay_ms < left ? delay_ms : left);
    thing->has_unread_reply = delay_ms > left;
    return thing->has_unread_reply ? MILLPOND_RESET_PENDING : MILLPOND_OK;
}

static inline void fake_finalize(void *user) { ((struct fake *)user)->finalized++; }

static inline void ignore_event(void *user, const millpond_event *event) {
    (void)user, (void)event;
}

static inline void ignore_notify(void *context) { (void)context; }

static inline millpond_config *fake_config(struct fake *fake, int64_t max_size) {
    millpond_config *config = millpond_config_new(fake_create, fake_destroy, fake);
    OK(millpond_config_set_finalizer(config, fake_finalize));
    OK(millpond_config_set_on_event(config, ignore_event));
    OK(millpond_config_set_max_size(config, max_size));
    return config;
}

/* Frees the config. */
static inline millpond_pool *pool_from(millpond_config *config) {
    millpond_pool *pool;
    OK(millpond_pool_new(config, &pool, NULL));
    millpond_config_free(config);
    return pool;
}

static inline int id_of(const millpond_lease *lease) {
    return ((struct thing *)lease->resource)->id;
}

static inline void hold(const millpond_lease *lease) {
    struct thing *thing = lease->resource;
    CHECK(thing->maker == getpid() && !thing->has_unread_reply);
    CHECK(!atomic_exchange_explicit(&thing->held, true, memory_order_relaxed));
    thing->uses++;
}

static inline void let_go(const millpond_lease *lease) {
    atomic_store_explicit(&((struct thing *)lease->resource)->held, false, memory_order_relaxed);
}

/* Holds `count` resources at once, asking again while the breaker is open. */
static inline void take_all(millpond_pool *pool, int count) {
    millpond_lease leases[64];
    CHECK(count <= 64);
    for (int i = 0; i < count; i++) {
        AWAIT(millpond_acquire(pool, &leases[i], NULL) == MILLPOND_OK);
        hold(&leases[i]);
    }
    for (int i = 0; i < count; i++) {
        let_go(&leases[i]);
        OK(millpond_release(&leases[i]));
    }
}

static inline void check_gone(struct fake *fake) {
    AWAIT(fake->finalized > 0);
    CHECK(fake->finalized == 1 && fake->live == 0 && fake->destroyed == fake->made);
}

/* Checks that the pool has lost nothing, and frees it. */
static inline void check_whole(millpond_pool *pool, struct fake *fake) {
    fake->fails = fake->hangs = false;
    fake->delay_ms = 0;
    AWAIT(stats_of(pool).in_use + stats_of(pool).waiting + stats_of(pool).stuck == 0);
    take_all(pool, (int)stats_of(pool).max_size);
    millpond_pool_free(pool);
    check_gone(fake);
}

static inline pthread_t spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void run_threads(int count, void *(*body)(void *), void *argument) {
    pthread_t threads[100];
    CHECK(count <= 100);
    for (int i = 0; i < count; i++) threads[i] = spawn(body, argument);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static inline millpond_status acquire_within(millpond_pool *pool, int64_t ms, millpond_lease *lease,
                                             millpond_error *error) {
    millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
    options.timeout_ms = ms;
    return millpond_acquire_with(pool, &options, lease, error);
}

#endif
