#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#endif

#include "postgres_pool.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct connection {
    PGconn *pg;
    /* A duplicate of the socket. `unblock` runs beside a hook that is inside libpq, which may close
     * its own descriptor at any moment, and another file may then get that number. */
    int socket;
};

static millpond_status run(millpond_call *call, PGconn *pg, const char *sql) {
    PGresult *result = PQexec(pg, sql);
    ExecStatusType status = PQresultStatus(result);
    PQclear(result);
    bool ok =
        status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_EMPTY_QUERY;
    return ok ? MILLPOND_OK : millpond_call_fail(call, PQerrorMessage(pg));
}

static void destroy(void *user, millpond_call *call, void *resource) {
    struct connection *connection = resource;
    (void)user, (void)call;
    PQfinish(connection->pg);
    if (connection->socket >= 0) close(connection->socket);
    free(connection);
}

static PGconn *connect_in_time(const char *conninfo, const millpond_call *call) {
    /* To libpq, 0 is no limit. A connect_timeout in `conninfo` comes later, and so wins. */
    char seconds[24];
    int64_t ms = millpond_call_remaining_ms(call);
    snprintf(seconds, sizeof seconds, "%d", ms > INT32_MAX ? 0 : (int)(ms / 1000) + 1);
    const char *keys[] = {"connect_timeout", "dbname", NULL};
    const char *values[] = {seconds, conninfo, NULL};
    return PQconnectdbParams(keys, values, 1);
}

static millpond_status set_up(const struct postgres_settings *settings, millpond_call *call,
                              PGconn *pg) {
    return settings->setup_sql ? run(call, pg, settings->setup_sql) : MILLPOND_OK;
}

static millpond_status create(void *user, millpond_call *call, void **resource) {
    const struct postgres_settings *settings = user;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) return millpond_call_fail(call, "out of memory");
    connection->pg = connect_in_time(settings->conninfo, call);
    connection->socket = fcntl(PQsocket(connection->pg), F_DUPFD_CLOEXEC, 0);

    millpond_status status;
    if (PQstatus(connection->pg) != CONNECTION_OK) {
        status = millpond_call_fail(call, PQerrorMessage(connection->pg));
    } else if (connection->socket < 0) {
        status = millpond_call_fail(call, "out of file descriptors");
    } else {
        status = set_up(settings, call, connection->pg);
    }
    if (status == MILLPOND_OK) {
        *resource = connection;
    } else {
        destroy(user, call, connection);
    }
    return status;
}

static millpond_status validate(void *user, millpond_call *call, void *resource) {
    (void)user;
    return run(call, ((struct connection *)resource)->pg, "");
}

static millpond_status reset(void *user, millpond_call *call, void *resource) {
    const struct postgres_settings *settings = user;
    PGconn *pg = ((struct connection *)resource)->pg;
    PGTransactionStatusType transaction = PQtransactionStatus(pg);
    if (transaction == PQTRANS_ACTIVE || PQpipelineStatus(pg) != PQ_PIPELINE_OFF) {
        return millpond_call_fail(call, "returned in the middle of a query");
    }
    if (PQsetnonblocking(pg, 0) != 0) return millpond_call_fail(call, PQerrorMessage(pg));
    if (transaction != PQTRANS_IDLE && run(call, pg, "ROLLBACK") != MILLPOND_OK) {
        return MILLPOND_HOOK_FAILED;
    }
    if (settings->keep_session) return MILLPOND_OK;
    if (run(call, pg, "DISCARD ALL") != MILLPOND_OK) return MILLPOND_HOOK_FAILED;
    for (PGnotify *unread; (unread = PQnotifies(pg));) PQfreemem(unread);
    return set_up(settings, call, pg);
}

/* Between queries a server is silent, so a socket that is readable has been closed or is about to
 * be. An unread NOTIFY looks the same, and costs only a new connection. */
static bool is_broken(void *user, millpond_call *call, void *resource) {
    struct connection *connection = resource;
    struct pollfd readable = {.fd = connection->socket, .events = POLLIN};
    (void)user, (void)call;
    return PQstatus(connection->pg) != CONNECTION_OK || poll(&readable, 1, 0) > 0;
}

static void unblock(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    shutdown(((struct connection *)resource)->socket, SHUT_RDWR);
}

millpond_config *postgres_config_new(const struct postgres_settings *settings) {
    millpond_config *config = millpond_config_new(create, destroy, (void *)settings);
    millpond_config_set_validate(config, validate);
    millpond_config_set_reset(config, reset);
    millpond_config_set_is_broken(config, is_broken);
    millpond_config_set_abort(config, unblock);
    return config;
}

PGconn *postgres_connection(const millpond_lease *lease) {
    void *resource;
    if (millpond_lease_resource(lease, &resource, NULL) != MILLPOND_OK) return NULL;
    return ((struct connection *)resource)->pg;
}
