/* Usage: stress [SECONDS]. Many threads borrow in every way while hooks fail, dawdle and hang, and
 * the pool is resized, retired and forked. Nothing is lent twice or lost; memory and threads stay
 * flat. */
#include "fake.h"

#include <malloc.h>

enum { WORKERS = 8, LARGEST = 8 };

static struct fake fake;
static millpond_pool *pool;
static atomic_bool is_over;
static atomic_ulong seeds, loans;
static _Thread_local uint64_t dice;

static uint32_t below(uint32_t bound) {
    if (!dice) dice = ++seeds * UINT64_C(0x9e3779b97f4a7c15);
    return random_below(&dice, bound);
}

/* One call in `odds` fails, and as many are slow or outstay their timeout. */
static bool misbehave(uint32_t odds) {
    uint32_t roll = is_over ? 3 : below(odds);
    if (roll == 1) sleep_ms(below(3) ? 2 : 60);
    return roll == 0;
}

static millpond_status create(void *user, millpond_call *call, void **resource) {
    if (misbehave(10)) return millpond_call_fail_with(call, "boom", malloc(100), free);
    return fake_create(user, call, resource);
}

static void destroy(void *user, millpond_call *call, void *resource) {
    if (misbehave(20)) millpond_call_fail(call, "boom");
    fake_destroy(user, call, resource);
}

static millpond_status validate(void *user, millpond_call *call, void *resource) {
    return misbehave(20) ? MILLPOND_HOOK_FAILED : fake_check(user, call, resource);
}

static millpond_status reset(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    if (misbehave(2000)) return MILLPOND_HOOK_FAILED;
    uint32_t roll = below(20);
    return start_reset(resource, roll == 0   ? MILLPOND_RESET_DEFERRED
                                 : roll < 10 ? MILLPOND_RESET_PENDING
                                             : MILLPOND_OK);
}

static millpond_status finish_reset(void *user, millpond_call *call, void *resource) {
    (void)user;
    if (misbehave(2000)) return MILLPOND_HOOK_FAILED;
    return await_reply(resource, call, below(50) ? 0 : below(20) ? 1 : 60);
}

static bool is_broken(void *user, millpond_call *call, void *resource) {
    return fake_check(user, call, resource) != MILLPOND_OK || (!is_over && below(5000) == 0);
}

static void unblock(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    CHECK(((struct thing *)resource)->maker == getpid());
}

static void note_notify(void *notified) { ++*(int *)notified; }

static millpond_status request_briefly(millpond_pool *from, millpond_lease *lease) {
    /* Plain and on the stack: a notify after the free is a race, and a use after return. */
    int notified = 0;
    millpond_request *request;
    millpond_status status =
        millpond_acquire_start(from, NULL, note_notify, &notified, &request, lease, NULL);
    for (uint32_t polls = below(3); polls > 0 && status == MILLPOND_NOT_READY; polls--) {
        sched_yield();
        status = millpond_request_poll(request, lease, NULL);
    }
    millpond_request_free(request);
    return status;
}

static void *work(void *unused) {
    while (!is_over) {
        millpond_lease lease;
        millpond_error error;
        millpond_pool *from = below(64) < 32 ? pool : millpond_global();
        uint32_t how = below(10), ending = below(2000);
        millpond_status status = how == 0   ? millpond_try_acquire(from, &lease, &error)
                                 : how == 1 ? request_briefly(from, &lease)
                                            : acquire_within(from, below(20), &lease, &error);
        CHECK(status != MILLPOND_INTERNAL_ERROR && status != MILLPOND_POOL_CLOSED);
        if (status == MILLPOND_UNAVAILABLE) sleep_ms(1);
        if (status != MILLPOND_OK) continue;
        atomic_fetch_add_explicit(&loans, 1, memory_order_relaxed);
        millpond_lease copy = lease;
        hold(&lease);
        if (below(50) == 0) usleep(50);
        let_go(&lease);
        OK(ending < 3 ? millpond_lease_end(&lease, (millpond_ending)ending)
                      : millpond_release(&lease));
        GIVES(MILLPOND_STALE_LEASE, how % 2 ? millpond_release(&copy) : millpond_discard(&copy));
    }
    return unused;
}

static void ignore_row(void *context, const millpond_resource_info *row) {
    (void)context, (void)row;
}

static void fork_and_borrow(void) {
    /* ThreadSanitizer cannot start threads in the child of a threaded process. */
#ifndef __SANITIZE_THREAD__
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        is_over = true;
        take_all(pool, (int)stats_of(pool).max_size);
        _exit(0);
    }
    check_exits_cleanly(child);
#endif
}

static void interfere(const millpond_config *plain) {
    uint32_t roll = below(20);
    if (roll == 0) OK(millpond_pool_retire_all(pool, NULL));
    if (roll == 1) OK(millpond_global_replace(plain, NULL));
    if (roll == 2) fork_and_borrow();
    if (roll >= 15) OK(millpond_pool_resize(pool, 2 + below(LARGEST - 1), NULL));
    OK(millpond_pool_snapshot(pool, ignore_row, NULL, NULL));
}

static millpond_pool *troubled_pool(void) {
    millpond_config *config = millpond_config_new(create, destroy, &fake);
    millpond_config_set_finalizer(config, fake_finalize);
    millpond_config_set_on_event(config, ignore_event);
    millpond_config_set_validate(config, validate);
    millpond_config_set_reset(config, reset);
    millpond_config_set_finish_reset(config, finish_reset);
    millpond_config_set_is_broken(config, is_broken);
    millpond_config_set_abort(config, unblock);
    millpond_config_set_min_size(config, 1);
    millpond_config_set_max_size(config, LARGEST);
    millpond_config_set_max_lifetime_ms(config, 300);
    millpond_config_set_validate_after_ms(config, 5);
    millpond_config_set_create_timeout_ms(config, 40);
    millpond_config_set_hook_timeout_ms(config, 40);
    return pool_from(config);
}

int main(int argc, char **argv) {
    double length = 1e3 * (argc > 1 ? strtod(argv[1], NULL) : 2), start = now_ms();
    /* The singleton has no optional hooks, so that its loans take the fast path. */
    static struct fake plain_fake;
    millpond_config *plain = fake_config(&plain_fake, 4);
    OK(millpond_global_init(plain, NULL));
    pool = troubled_pool();

    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) workers[i] = spawn(work, NULL);
    size_t memory[2] = {0};
    int threads = 0;
    for (double elapsed; (elapsed = now_ms() - start) < length; sleep_ms(10)) {
        interfere(plain);
        size_t used = mallinfo2().uordblks, *peak = &memory[elapsed > length / 2];
        if (used > *peak) *peak = used;
        int running = thread_count();
        if (running > threads) threads = running;
    }
    is_over = true;
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);

    millpond_config_free(plain);
    check_whole(millpond_global(), &plain_fake);
    check_whole(pool, &fake);
    printf("%lu loans of %d resources; at most %d threads; peak heap %zu KiB, then %zu KiB\n",
           loans, fake.made + plain_fake.made, threads, memory[0] / 1024, memory[1] / 1024);
    CHECK(loans > 0 && fake.peak_live <= 2 * LARGEST);
    CHECK(memory[1] < memory[0] + 128 * (size_t)1024 && threads < 100);
    /* ThreadSanitizer has a thread of its own. */
    AWAIT(thread_count() <= 2);
}
