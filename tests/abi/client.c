/* Built on the frozen header, and run against each new library. It crosses the boundary with every
 * struct, and so would see one that had moved. */
#include <millpond.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "failed: %s\n", #holds), exit(1)))

static int number = 7, timeouts, rows, finalized[2];

static millpond_status create(void *user, millpond_call *call, void **resource) {
    CHECK(millpond_call_remaining_ms(call) > 0);
    *resource = user;
    return MILLPOND_OK;
}

static void on_event(void *user, const millpond_event *event) {
    CHECK(user == &number && strcmp(event->pool_name, "frozen") == 0 && event->payload == NULL);
    if (event->kind == MILLPOND_EVENT_TIMEOUT) timeouts += strcmp(event->kind_name, "timeout") == 0;
}

static void visit(void *context, const millpond_resource_info *row) {
    CHECK(context == &rows && row->state == MILLPOND_STATE_IN_USE && row->uses == 1);
    CHECK(strstr(row->site, "client.c") != NULL);
    rows++;
}

static void finalize(void *user) { CHECK(user == &number && write(finalized[1], "", 1) == 1); }

int main(void) {
    CHECK(pipe(finalized) == 0);
    millpond_error error;
    millpond_pool *pool;
    millpond_config *config = millpond_config_new(create, NULL, &number);
    millpond_config_set_name(config, "frozen");
    millpond_config_set_max_size(config, 1);
    millpond_config_set_on_event(config, on_event);
    millpond_config_set_finalizer(config, finalize);
    CHECK(millpond_pool_new(config, &pool, &error) == MILLPOND_OK);
    millpond_config_free(config);

    millpond_lease lease, second;
    millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
    options.timeout_ms = 1;
    CHECK(millpond_acquire(pool, &lease, &error) == MILLPOND_OK && lease.resource == &number);
    CHECK(millpond_acquire_with(pool, &options, &second, &error) == MILLPOND_ACQUIRE_TIMEOUT);
    CHECK(error.status == MILLPOND_ACQUIRE_TIMEOUT && strstr(error.message, "frozen") != NULL);

    /* The library's struct may have grown since this one was frozen. */
    struct {
        millpond_stats stats;
        uint64_t untouched;
    } room = {.untouched = 42};
    CHECK(millpond_pool_stats(pool, &room.stats, sizeof room.stats, &error) == MILLPOND_OK);
    CHECK(room.untouched == 42);
    const millpond_stats stats = room.stats;
    CHECK(stats.in_use == 1 && stats.max_size == 1 && stats.timeouts == 1 && stats.leaks == 0);
    CHECK(millpond_pool_snapshot(pool, visit, &rows, &error) == MILLPOND_OK && rows == 1);

    second = lease;
    CHECK(millpond_release(&lease) == MILLPOND_OK);
    CHECK(millpond_release(&second) == MILLPOND_STALE_LEASE);
    millpond_pool_free(pool);
    char byte;
    alarm(60);
    CHECK(read(finalized[0], &byte, 1) == 1 && timeouts == 1);
    return 0;
}
