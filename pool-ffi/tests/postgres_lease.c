/* The libpq example gives no connection through a stale lease, and a forked child keeps none of
 * its sockets. It needs a server. */
#include "check.h"

#include <postgres_pool.h>
#include <sys/socket.h>

int main(void) {
    static const struct postgres_settings settings = {.conninfo = ""};
    millpond_config *config = postgres_config_new(&settings);
    OK(millpond_config_set_max_size(config, 1));
    millpond_pool *pool;
    OK(millpond_pool_new(config, &pool, NULL));
    millpond_config_free(config);

    millpond_lease first, next;
    OK(millpond_acquire(pool, &first, NULL));
    const millpond_lease copy = first;
    OK(millpond_release(&first));
    OK(millpond_acquire(pool, &next, NULL));
    CHECK(postgres_connection(&copy) == NULL && postgres_connection(&first) == NULL);
    CHECK(PQstatus(postgres_connection(&next)) == CONNECTION_OK);

    const int socket = PQsocket(postgres_connection(&next));
    pid_t child = fork();
    if (child == 0) _exit(shutdown(socket, SHUT_RDWR) == 0);
    check_exits_cleanly(child);
    PGresult *result = PQexec(postgres_connection(&next), "select 1");
    CHECK(PQresultStatus(result) == PGRES_TUPLES_OK);
    PQclear(result);
    OK(millpond_release(&next));
    millpond_pool_free(pool);
}
