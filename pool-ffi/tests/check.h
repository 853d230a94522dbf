/* Assertions for C and C++ that work on any thread and in forked children. */
#ifndef CHECK_H
#define CHECK_H

#include <dirent.h>
#include <millpond.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static inline double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline void sleep_ms(long ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) continue;
}

static inline void check_at(const char *file, int line, bool holds, const char *what,
                            const char *got) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s%s%s\n", file, line, what, *got ? "; got: " : "", got);
    abort();
}

static inline void check_status_at(const char *file, int line, millpond_status got,
                                   millpond_status wanted, const char *what) {
    check_at(file, line, got == wanted, what, millpond_status_name(got));
}

static inline void check_says_at(const char *file, int line, const char *text, const char *part) {
    check_at(file, line, strstr(text, part) != NULL, part, text);
}

#define CHECK(...) check_at(__FILE__, __LINE__, (__VA_ARGS__), #__VA_ARGS__, "")
#define GIVES(status, call) check_status_at(__FILE__, __LINE__, call, status, #call " is " #status)
#define OK(call) GIVES(MILLPOND_OK, call)
#define SAYS(text, part) check_says_at(__FILE__, __LINE__, text, part)

/* The limit is there to end a test that has failed, so it is far beyond any honest wait. */
#define AWAIT(...)                                                                                 \
    for (double limit_ = now_ms() + 20e3; !(__VA_ARGS__); sleep_ms(1))                             \
    check_at(__FILE__, __LINE__, now_ms() < limit_, "awaiting " #__VA_ARGS__, "")

#define RUN(test) (printf("%s\n", #test), fflush(stdout), (test)())

static inline millpond_stats stats_of(const millpond_pool *pool) {
    millpond_stats stats;
    OK(millpond_pool_stats(pool, &stats, sizeof stats, NULL));
    return stats;
}

static inline int thread_count(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks != NULL);
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static inline void check_exits_cleanly(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

/* xorshift64*. `state` must not be 0. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state ^= *state >> 12;
    *state ^= *state << 25;
    *state ^= *state >> 27;
    return (uint32_t)(*state * UINT64_C(0x2545f4914f6cdd1d) >> 32) % bound;
}

#endif
