/* Sixteen threads share four SQLite connections through the singleton pool. */
#include <millpond.h>

#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 16, REQUESTS_EACH = 500 };

static char path[] = "/tmp/millpond-demo-XXXXXX";

static void die(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static millpond_status create(void *user, millpond_call *call, void **resource) {
    sqlite3 *db;
    if (sqlite3_open(user, &db) != SQLITE_OK) {
        millpond_status failed = millpond_call_fail(call, sqlite3_errmsg(db));
        sqlite3_close(db);
        return failed;
    }
    *resource = db;
    return MILLPOND_OK;
}

static void destroy(void *user, millpond_call *call, void *db) {
    (void)user, (void)call;
    sqlite3_close(db);
}

/* One borrower's unfinished writes must not reach the next. */
static millpond_status reset(void *user, millpond_call *call, void *db) {
    (void)user;
    if (sqlite3_get_autocommit(db)) return MILLPOND_OK;
    if (sqlite3_exec(db, "rollback", NULL, NULL, NULL) == SQLITE_OK) return MILLPOND_OK;
    return millpond_call_fail(call, sqlite3_errmsg(db));
}

static void run(sqlite3 *db, const char *sql) {
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK) die(sqlite3_errmsg(db));
}

static void *serve_with_pool(void *sql) {
    for (int i = 0; i < REQUESTS_EACH; i++) {
        millpond_lease lease;
        millpond_error error;
        if (millpond_acquire(millpond_global(), &lease, &error) != MILLPOND_OK) die(error.message);
        run(lease.resource, sql);
        millpond_release(&lease);
    }
    return NULL;
}

static void *serve_without_pool(void *sql) {
    for (int i = 0; i < REQUESTS_EACH; i++) {
        sqlite3 *db;
        if (sqlite3_open(path, &db) != SQLITE_OK) die(sqlite3_errmsg(db));
        run(db, sql);
        sqlite3_close(db);
    }
    return NULL;
}

static double milliseconds_for(void *(*serve)(void *)) {
    struct timespec start, end;
    pthread_t threads[THREADS];
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, serve, "select * from fish")) die("no thread");
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) * 1e3 + (double)(end.tv_nsec - start.tv_nsec) / 1e6;
}

int main(void) {
    sqlite3 *db;
    if (close(mkstemp(path)) != 0 || sqlite3_open(path, &db) != SQLITE_OK) die("no database");
    run(db, "create table fish (name); insert into fish values ('carp'), ('pike')");
    sqlite3_close(db);

    millpond_error error;
    millpond_config *config = millpond_config_new(create, destroy, path);
    millpond_config_set_reset(config, reset);
    millpond_config_set_max_size(config, 4);
    if (millpond_global_init(config, &error) != MILLPOND_OK) die(error.message);
    millpond_config_free(config);

    double with = milliseconds_for(serve_with_pool);
    double without = milliseconds_for(serve_without_pool);

    millpond_stats stats;
    millpond_pool_stats(millpond_global(), &stats, sizeof stats, NULL);
    printf("%d requests from %d threads\n", (int)stats.acquired, THREADS);
    printf("  with the pool: %4d connections, %5.0f ms\n", (int)stats.created, with);
    printf("  without it:    %4d connections, %5.0f ms\n", THREADS * REQUESTS_EACH, without);

    millpond_pool_free(millpond_global());
    return unlink(path);
}
