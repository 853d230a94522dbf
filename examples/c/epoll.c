/* One thread serves many clients from three resources, and never blocks on the pool. The pool wakes
 * the loop through an eventfd; a timerfd stands in for a reply from a server. */
#include <millpond.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { CLIENTS = 50 };

struct client {
    int fd;                    /* What it waits for: the pool's wake-up, and later its reply. */
    millpond_request *request; /* Set while it is in the queue. */
    millpond_lease lease;
};

static int loop, served, cancelled;

static void die(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

/* Runs on a thread of the pool's, so it may be slow. */
static millpond_status create(void *user, millpond_call *call, void **resource) {
    (void)user;
    usleep(20 * 1000);
    *resource = malloc(4096);
    return *resource ? MILLPOND_OK : millpond_call_fail(call, "out of memory");
}

static void destroy(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    free(resource);
}

/* Runs on any thread, so it only wakes the loop. */
static void notify(void *context) { eventfd_write(((struct client *)context)->fd, 1); }

static void watch(struct client *client, int fd) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    client->fd = fd;
    if (epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event) != 0) die("epoll_ctl failed");
}

/* Also cancels. Once the request is freed no `notify` can come, so the eventfd may be closed. */
static void stop_waiting(struct client *client) {
    millpond_request_free(client->request);
    client->request = NULL;
    close(client->fd);
}

static void proceed(struct client *client, millpond_status status, const millpond_error *error) {
    if (status == MILLPOND_NOT_READY) return;
    stop_waiting(client);
    if (status != MILLPOND_OK) die(error->message);
    watch(client, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    timerfd_settime(client->fd, 0, &(struct itimerspec){.it_value.tv_nsec = 2000000}, NULL);
}

static void arrive(struct client *client, millpond_pool *pool) {
    millpond_error error;
    millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
    options.timeout_ms = 10 * INT64_C(1000);
    watch(client, eventfd(0, EFD_CLOEXEC));
    millpond_status status = millpond_acquire_start(pool, &options, notify, client,
                                                    &client->request, &client->lease, &error);
    proceed(client, status, &error);
}

static void on_readable(struct client *client) {
    if (client->request) {
        eventfd_t wakeups;
        millpond_error error;
        eventfd_read(client->fd, &wakeups);
        proceed(client, millpond_request_poll(client->request, &client->lease, &error), &error);
    } else {
        close(client->fd);
        millpond_release(&client->lease);
        served++;
    }
}

int main(void) {
    millpond_error error;
    millpond_pool *pool;
    millpond_config *config = millpond_config_new(create, destroy, NULL);
    millpond_config_set_max_size(config, 3);
    if (millpond_pool_new(config, &pool, &error) != MILLPOND_OK) die(error.message);
    millpond_config_free(config);

    static struct client clients[CLIENTS];
    loop = epoll_create1(EPOLL_CLOEXEC);
    for (int i = 0; i < CLIENTS; i++) arrive(&clients[i], pool);

    /* Some clients hang up while they wait. */
    for (int i = 9; i < CLIENTS; i += 10) {
        if (!clients[i].request) continue;
        stop_waiting(&clients[i]);
        cancelled++;
    }

    while (served + cancelled < CLIENTS) {
        struct epoll_event event;
        if (epoll_wait(loop, &event, 1, -1) == 1) on_readable(event.data.ptr);
    }

    millpond_stats stats;
    millpond_pool_stats(pool, &stats, sizeof stats, NULL);
    printf("%d clients served on one thread, %d cancelled, %d resources created\n", served,
           cancelled, (int)stats.created);
    millpond_pool_free(pool);
    return stats.in_use != 0;
}
