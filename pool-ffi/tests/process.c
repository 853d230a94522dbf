/* Forks, signals, exits, and what a pool leaves behind. */
#include "fake.h"

#include <malloc.h>
#include <signal.h>
#include <sys/socket.h>

/* A child that hangs is ended by its alarm, which fails the test. */
static pid_t fork_with_alarm(void) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) alarm(60);
    return child;
}

static atomic_bool is_over;

static void *hammer(void *pool) {
    for (int i = 0; !is_over; i++) {
        millpond_lease lease;
        OK(millpond_acquire(pool, &lease, NULL));
        OK(i % 64 == 0 ? millpond_discard(&lease) : millpond_release(&lease));
        stats_of(pool);
    }
    return NULL;
}

static void fork_beside_a_busy_thread(millpond_pool *pool) {
    is_over = false;
    pthread_t thread = spawn(hammer, pool);
    for (int i = 0; i < 100; i++) {
        pid_t child = fork_with_alarm();
        if (child == 0) {
            CHECK(stats_of(pool).size == 0);
            take_all(pool, 4);
            if (i % 50 == 0) {
                AWAIT(stats_of(pool).size == 2);
                OK(millpond_pool_retire_all(pool, NULL));
                AWAIT(stats_of(pool).created >= 6 && stats_of(pool).idle == 2);
            }
            millpond_pool_free(pool);
            _exit(0);
        }
        check_exits_cleanly(child);
    }
    is_over = true;
    pthread_join(thread, NULL);
}

static void each_child_of_a_busy_parent_has_a_working_pool(void) {
    struct fake fake = {0};
    millpond_config *config = fake_config(&fake, 4);
    millpond_config_set_min_size(config, 2);
    millpond_config_set_idle_timeout_ms(config, 50);
    OK(millpond_global_init(config, NULL));
    millpond_pool *pool = pool_from(config);
    fork_beside_a_busy_thread(millpond_global());
    millpond_pool_free(millpond_global());
    fork_beside_a_busy_thread(pool);
    check_whole(pool, &fake);
}

static void a_child_touches_nothing_that_it_inherited(void) {
    struct fake fake = {0};
    millpond_config *config = fake_config(&fake, 2);
    millpond_config_set_reset(config, fake_check);
    millpond_config_set_validate(config, fake_check);
    millpond_pool *pool = pool_from(config);
    millpond_lease lent, other, awaited;
    millpond_request *granted;
    OK(millpond_acquire(pool, &lent, NULL));
    OK(millpond_acquire(pool, &other, NULL));
    GIVES(MILLPOND_NOT_READY,
          millpond_acquire_start(pool, NULL, ignore_notify, NULL, &granted, &awaited, NULL));
    OK(millpond_release(&other));

    pid_t child = fork_with_alarm();
    if (child == 0) {
        void *resource;
        GIVES(MILLPOND_STALE_LEASE, millpond_lease_resource(&lent, &resource, NULL));
        GIVES(MILLPOND_STALE_LEASE, millpond_release(&lent));
        GIVES(MILLPOND_STALE_LEASE, millpond_discard(&lent));
        GIVES(MILLPOND_STALE_LEASE, millpond_request_poll(granted, &awaited, NULL));
        millpond_request_free(granted);
        take_all(pool, 2);
        millpond_pool_free(pool);
        CHECK(fake.made == 4 && fake.destroyed == 2);
        _exit(0);
    }
    check_exits_cleanly(child);
    OK(millpond_request_poll(granted, &awaited, NULL));
    millpond_request_free(granted);
    OK(millpond_release(&awaited));
    OK(millpond_release(&lent));
    check_whole(pool, &fake);
    CHECK(fake.made == 2);
}

static millpond_status take_socket(void *user, millpond_call *call, void **resource) {
    (void)call;
    *resource = user;
    return MILLPOND_OK;
}

static void name_socket(void *user, void *resource, int *descriptors) {
    (void)user;
    descriptors[0] = *(int *)resource;
}

static void a_daemon_does_not_keep_its_parents_connection_open(void) {
    char heard;
    int connection[2], daemon_line[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, connection) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, daemon_line) == 0);
    pid_t child = fork_with_alarm();
    if (child == 0) {
        close(daemon_line[0]);
        millpond_config *config = millpond_config_new(take_socket, NULL, &connection[1]);
        OK(millpond_config_set_close_in_child(config, name_socket));
        OK(millpond_pool_open(pool_from(config), NULL, NULL));
        CHECK(daemon(1, 1) == 0);
        alarm(60);
        /* It lives until it has echoed a byte. */
        _exit(read(daemon_line[1], &heard, 1) != 1 || write(daemon_line[1], &heard, 1) != 1);
    }
    close(connection[1]);
    close(daemon_line[1]);
    check_exits_cleanly(child);
    CHECK(read(connection[0], &heard, 1) == 0);
    CHECK(write(daemon_line[0], "?", 1) == 1 && read(daemon_line[0], &heard, 1) == 1);
    close(connection[0]);
    close(daemon_line[0]);
}

static void a_process_that_was_frozen_lends_nothing_stale(void) {
    pid_t child = fork_with_alarm();
    if (child == 0) {
        struct fake fake = {0};
        millpond_config *config = fake_config(&fake, 1);
        millpond_config_set_idle_timeout_ms(config, 200);
        millpond_pool *pool = pool_from(config);
        millpond_lease lease;
        take_all(pool, 1);
        raise(SIGSTOP);
        OK(millpond_acquire(pool, &lease, NULL));
        _exit(id_of(&lease) == 1);
    }
    CHECK(waitpid(child, NULL, WUNTRACED) == child);
    sleep_ms(300);
    kill(child, SIGCONT);
    check_exits_cleanly(child);
}

static void the_hosts_signal_never_goes_to_a_thread_of_the_pools(void) {
    pid_t child = fork_with_alarm();
    if (child == 0) {
        struct fake fake = {0};
        millpond_pool *pool = pool_from(fake_config(&fake, 2));
        take_all(pool, 2);
        CHECK(thread_count() > 1);
        /* Blocked only now, so that the pool's threads cannot have inherited the mask. */
        int signal;
        sigset_t term;
        sigemptyset(&term);
        sigaddset(&term, SIGTERM);
        pthread_sigmask(SIG_BLOCK, &term, NULL);
        kill(getpid(), SIGTERM);
        sleep_ms(50);
        _exit(sigwait(&term, &signal) != 0 || signal != SIGTERM);
    }
    check_exits_cleanly(child);
}

static int leave_a_pool_open(void) {
    static struct fake fake;
    static millpond_lease lease, other;
    millpond_config *config = fake_config(&fake, 4);
    millpond_config_set_on_event(config, NULL);
    millpond_config_set_min_size(config, 2);
    millpond_pool *pool = pool_from(config);
    OK(millpond_pool_open(pool, NULL, NULL));
    OK(millpond_acquire(pool, &lease, NULL));
    OK(millpond_acquire(pool, &other, NULL));
    fake.hangs = true;
    OK(millpond_discard(&other));
    AWAIT(fake.creating > 0);
    return 0;
}

static void an_open_pool_neither_delays_nor_disturbs_an_exit(void) {
    for (int run = 0; run < 100; run++) {
        char said;
        int errors[2];
        CHECK(pipe(errors) == 0);
        pid_t child = fork_with_alarm();
        if (child == 0) {
            dup2(errors[1], STDERR_FILENO);
            setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
            execl("/proc/self/exe", "process", "leave-a-pool-open", (char *)NULL);
            _exit(1);
        }
        close(errors[1]);
        CHECK(read(errors[0], &said, 1) == 0);
        close(errors[0]);
        check_exits_cleanly(child);
    }
}

static size_t memory_after_pools(int count) {
    for (int i = 0; i < count; i++) {
        struct fake fake = {0};
        millpond_pool *pool = pool_from(fake_config(&fake, 2));
        take_all(pool, 1);
        if (i % 2) OK(millpond_pool_close(pool, MILLPOND_NO_LIMIT, NULL, NULL));
        millpond_pool_free(pool);
        check_gone(&fake);
    }
    AWAIT(thread_count() == 1);
    return mallinfo2().uordblks;
}

static void a_thousand_pools_leave_nothing_behind(void) {
    size_t before = memory_after_pools(200);
    CHECK(memory_after_pools(800) < before + 50000);
}

static millpond_status stop_and_go_on(void *user, millpond_call *call, void *resource) {
    kill(getpid(), SIGSTOP);
    sleep_ms(50);
    return fake_check(user, call, resource);
}

static void a_hook_is_not_charged_while_its_process_is_stopped(void) {
    pid_t child = fork_with_alarm();
    if (child == 0) {
        static struct fake fake;
        millpond_config *config = millpond_config_new(fake_create, fake_destroy, &fake);
        millpond_config_set_reset(config, stop_and_go_on);
        millpond_config_set_hook_timeout_ms(config, 1000);
        millpond_pool *pool = pool_from(config);
        millpond_lease lease;
        OK(millpond_acquire(pool, &lease, NULL));
        OK(millpond_release(&lease));
        _exit(stats_of(pool).idle == 1 ? 0 : 1);
    }
    int status;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    sleep_ms(1300);
    kill(child, SIGCONT);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "leave-a-pool-open") == 0) return leave_a_pool_open();
    RUN(a_thousand_pools_leave_nothing_behind);
    RUN(a_process_that_was_frozen_lends_nothing_stale);
    RUN(a_hook_is_not_charged_while_its_process_is_stopped);
    RUN(the_hosts_signal_never_goes_to_a_thread_of_the_pools);
    RUN(an_open_pool_neither_delays_nor_disturbs_an_exit);
    RUN(a_child_touches_nothing_that_it_inherited);
    RUN(a_daemon_does_not_keep_its_parents_connection_open);
    RUN(each_child_of_a_busy_parent_has_a_working_pool);
}
