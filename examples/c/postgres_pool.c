#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#endif

#include "postgres_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <libpq-events.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* The hooks' `user`. */
struct shared {
    const struct postgres_settings *settings;
    millpond_postgres *postgres;
};

struct connection {
    PGconn *pg;
    millpond_session *session;
    /* libpq's own, which replace a borrower's. */
    PQnoticeReceiver notice_receiver;
    PQnoticeProcessor notice_processor;
    /* Whether a query of the pool's is under way, and the first rows that it has returned. */
    bool is_awaiting_reply;
    PGresult *rows;
    /* A result that comes when neither a borrower nor a hook is at work is a former borrower's. */
    bool is_lent, is_reading, was_used_late;
};

/* ---- Conversations. millpond_session says what to send, and no wait outlasts its hook's time. */

static bool wait_for(int socket, int events, int64_t ms) {
    struct pollfd ready = {.fd = socket, .events = (short)events};
    int count = poll(&ready, 1, ms > INT32_MAX ? -1 : (int)ms);
    return count > 0 || (count < 0 && errno == EINTR && ms > 0);
}

static millpond_status send_query(struct connection *it, millpond_call *call, const char *sql) {
    it->is_awaiting_reply = PQsetnonblocking(it->pg, 1) == 0 && PQsendQuery(it->pg, sql);
    return it->is_awaiting_reply ? MILLPOND_OK : millpond_call_fail(call, PQerrorMessage(it->pg));
}

/* Gives MILLPOND_RESET_PENDING when time is up, and can then be called again. */
static millpond_status read_reply(struct connection *it, millpond_call *call) {
    while (it->is_awaiting_reply) {
        while (PQisBusy(it->pg)) {
            if (!PQconsumeInput(it->pg)) return millpond_call_fail(call, PQerrorMessage(it->pg));
            int events = PQflush(it->pg) == 1 ? POLLIN | POLLOUT : POLLIN;
            int64_t ms = millpond_call_remaining_ms(call);
            if (PQisBusy(it->pg) && (ms == 0 || !wait_for(PQsocket(it->pg), events, ms))) {
                return MILLPOND_RESET_PENDING;
            }
        }
        it->is_reading = true;
        PGresult *result = PQgetResult(it->pg);
        it->is_reading = false;
        it->is_awaiting_reply = result != NULL;
        ExecStatusType kind = result ? PQresultStatus(result) : PGRES_COMMAND_OK;
        if (kind != PGRES_COMMAND_OK && kind != PGRES_TUPLES_OK && kind != PGRES_EMPTY_QUERY) {
            const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
            const char *message = sqlstate ? PQresultErrorMessage(result) : PQresStatus(kind);
            millpond_status failed = millpond_session_fail(it->session, call, sqlstate, message);
            PQclear(result);
            return failed;
        }
        if (!it->rows && PQntuples(result) > 0 && PQnfields(result) > 0) {
            it->rows = result;
        } else {
            PQclear(result);
        }
    }
    return PQsetnonblocking(it->pg, 0) ? millpond_call_fail(call, "cannot block") : MILLPOND_OK;
}

static bool is_in_transaction(const struct connection *it) {
    return PQtransactionStatus(it->pg) != PQTRANS_IDLE;
}

/* Sends the session's next step, if it has one. */
static millpond_status send_step(struct connection *it, millpond_call *call) {
    const char *sql, *reply = it->rows ? PQgetvalue(it->rows, 0, 0) : NULL;
    millpond_status status =
        millpond_session_next(it->session, call, reply, is_in_transaction(it), &sql);
    PQclear(it->rows);
    it->rows = NULL;
    return status == MILLPOND_OK && sql ? send_query(it, call, sql) : status;
}

static millpond_status finish_conversation(struct connection *it, millpond_call *call) {
    millpond_status status;
    do {
        status = read_reply(it, call);
        if (status == MILLPOND_OK) status = send_step(it, call);
    } while (status == MILLPOND_OK && it->is_awaiting_reply);
    return status;
}

/* For a hook that gets no second try. */
static millpond_status in_time(millpond_call *call, millpond_status status) {
    if (status != MILLPOND_RESET_PENDING) return status;
    return millpond_call_fail(call, "the server did not answer in time");
}

/* ---- Stopping a query. PQcancel has no timeout, so it gets a thread that nobody waits for. */

struct cancellation {
    PGcancel *request;
    /* A duplicate, since the thread may outlive the connection. */
    int socket;
};

static void free_cancellation(struct cancellation *it) {
    PQfreeCancel(it->request);
    if (it->socket >= 0) close(it->socket);
    free(it);
}

/* Says goodbye only after the request, which a pooler would otherwise drop. Asks again until the
 * socket hangs up, since a pipeline may hold more queries. */
static void *cancel(void *argument) {
    struct cancellation *it = argument;
    char error[256];
    do {
        PQcancel(it->request, error, sizeof error);
        shutdown(it->socket, SHUT_WR);
    } while (!wait_for(it->socket, 0, 250));
    free_cancellation(it);
    return NULL;
}

/* Returns once the server has closed its end, so that the pool's cap holds there too. */
static void stop_query(PGconn *pg, const millpond_call *call) {
    int socket = PQsocket(pg);
    pthread_t thread;
    struct cancellation *it = malloc(sizeof *it);
    if (!it) return;
    *it = (struct cancellation){PQgetCancel(pg), fcntl(socket, F_DUPFD_CLOEXEC, 0)};
    if (it->socket >= 0 && pthread_create(&thread, NULL, cancel, it) == 0) {
        pthread_detach(thread);
    } else {
        free_cancellation(it);
        shutdown(socket, SHUT_WR);
    }
    char unwanted[4096];
    for (int64_t ms; (ms = millpond_call_remaining_ms(call)) > 0;) {
        if (wait_for(socket, POLLIN, ms) && read(socket, unwanted, sizeof unwanted) <= 0) break;
    }
    shutdown(socket, SHUT_RDWR);
}

/* ---- The hooks */

/* libpq shows this each result, whichever function a borrower gets it from. */
static int watch_results(PGEventId event, void *details, void *connection) {
    if (event == PGEVT_RESULTCREATE) {
        struct connection *it = connection;
        const PGresult *result = ((PGEventResultCreate *)details)->result;
        it->was_used_late |= !it->is_lent && !it->is_reading;
        const char *sqlstate = it->is_lent ? PQresultErrorField(result, PG_DIAG_SQLSTATE) : NULL;
        if (sqlstate) millpond_session_note_error(it->session, sqlstate);
    }
    return 1;
}

static void destroy(void *user, millpond_call *call, void *resource) {
    struct connection *it = resource;
    (void)user;
    /* A reset is about to end by itself, and a cancel request costs the server a process. */
    if (it->is_awaiting_reply && read_reply(it, NULL) == MILLPOND_RESET_PENDING) {
        if (wait_for(PQsocket(it->pg), POLLIN, 100)) read_reply(it, NULL);
    }
    if (PQtransactionStatus(it->pg) == PQTRANS_ACTIVE) stop_query(it->pg, call);
    PQclear(it->rows);
    PQfinish(it->pg);
    millpond_session_free(it->session);
    free(it);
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

static const char *reported_setting(void *pg, const char *name) {
    return PQparameterStatus(pg, name);
}

static millpond_status open_session(const struct shared *shared, millpond_call *call,
                                    struct connection *it) {
    if (PQstatus(it->pg) != CONNECTION_OK) {
        /* libpq gives no SQLSTATE for a login, and shows only that it got as far as a password. */
        return PQconnectionNeedsPassword(it->pg) || PQconnectionUsedPassword(it->pg)
                   ? millpond_call_fail_permanently(call, PQerrorMessage(it->pg))
                   : millpond_call_fail(call, PQerrorMessage(it->pg));
    }
    if (!PQregisterEventProc(it->pg, watch_results, "millpond", it)) {
        return millpond_call_fail(call, "out of memory");
    }
    it->notice_receiver = PQsetNoticeReceiver(it->pg, NULL, NULL);
    it->notice_processor = PQsetNoticeProcessor(it->pg, NULL, NULL);
    millpond_status status = millpond_postgres_open(shared->postgres, call, PQbackendPID(it->pg),
                                                    reported_setting, it->pg, &it->session);
    return status == MILLPOND_OK ? in_time(call, finish_conversation(it, call)) : status;
}

static millpond_status create(void *user, millpond_call *call, void **resource) {
    const struct shared *shared = user;
    struct connection *it = calloc(1, sizeof *it);
    if (!it) return millpond_call_fail(call, "out of memory");
    it->pg = connect_in_time(shared->settings->conninfo, call);
    millpond_status status = open_session(shared, call, it);
    if (status == MILLPOND_OK) {
        *resource = it;
    } else {
        destroy(user, call, it);
    }
    return status;
}

static millpond_status validate(void *user, millpond_call *call, void *resource) {
    struct connection *it = resource;
    (void)user;
    millpond_status status = send_query(it, call, "");
    if (status == MILLPOND_OK) status = in_time(call, read_reply(it, call));
    /* An empty query is not worth cancelling, or waiting for in `destroy`. */
    if (status != MILLPOND_OK) {
        PQfinish(it->pg);
        *it = (struct connection){.session = it->session};
    }
    return status;
}

static millpond_status finish_reset(void *user, millpond_call *call, void *resource) {
    struct connection *it = resource;
    millpond_status status = finish_conversation(it, call);
    if (status == MILLPOND_OK && !((const struct shared *)user)->settings->keep_session) {
        for (PGnotify *unread; (unread = PQnotifies(it->pg));) PQfreemem(unread);
    }
    return status;
}

static millpond_status reset(void *user, millpond_call *call, void *resource) {
    struct connection *it = resource;
    if (PQtransactionStatus(it->pg) == PQTRANS_ACTIVE || PQpipelineStatus(it->pg)) {
        return millpond_call_fail(call, "returned in the middle of a query");
    }
    it->is_lent = false;
    PQsetNoticeReceiver(it->pg, it->notice_receiver, NULL);
    PQsetNoticeProcessor(it->pg, it->notice_processor, NULL);
    PQsetErrorVerbosity(it->pg, PQERRORS_DEFAULT);
    PQsetErrorContextVisibility(it->pg, PQSHOW_CONTEXT_ERRORS);
    PQuntrace(it->pg);

    millpond_status status = millpond_session_reset(it->session, call, is_in_transaction(it));
    if (status == MILLPOND_OK) status = send_step(it, call);
    if (status != MILLPOND_OK) return status;
    if (!it->is_awaiting_reply || millpond_session_is_in_doubt(it->session)) {
        return in_time(call, finish_reset(user, call, it));
    }
    bool is_all_sent = millpond_session_is_last_step(it->session) && PQflush(it->pg) == 0;
    return is_all_sent ? MILLPOND_RESET_PENDING : MILLPOND_RESET_DEFERRED;
}

/* Between queries a server is silent, so a socket that is readable has been closed or is about to
 * be. An unread NOTIFY looks the same, and costs only a new connection. */
static bool is_broken(void *user, millpond_call *call, void *resource) {
    struct connection *it = resource;
    (void)user, (void)call;
    return PQstatus(it->pg) != CONNECTION_OK || millpond_session_is_retired(it->session) ||
           it->was_used_late || (!it->is_lent && is_in_transaction(it)) ||
           wait_for(PQsocket(it->pg), POLLIN, 0);
}

static void name_socket(void *user, void *resource, int *descriptors) {
    (void)user;
    descriptors[0] = PQsocket(((struct connection *)resource)->pg);
}

static void free_shared(void *user) {
    millpond_postgres_free(((struct shared *)user)->postgres);
    free(user);
}

millpond_config *postgres_config_new(const struct postgres_settings *settings) {
    struct shared *shared = malloc(sizeof *shared);
    if (!shared) return NULL;
    shared->settings = settings;
    shared->postgres = millpond_postgres_new(settings->setup_sql, settings->keep_session);
    millpond_config *config = millpond_config_new(create, destroy, shared);
    millpond_config_set_finalizer(config, free_shared);
    millpond_config_set_validate(config, validate);
    millpond_config_set_reset(config, reset);
    millpond_config_set_finish_reset(config, finish_reset);
    millpond_config_set_is_broken(config, is_broken);
    millpond_config_set_close_in_child(config, name_socket);
    return config;
}

PGconn *postgres_connection(const millpond_lease *lease) {
    void *resource;
    if (millpond_lease_resource(lease, &resource, NULL) != MILLPOND_OK) return NULL;
    struct connection *it = resource;
    it->is_lent = true;
    return it->pg;
}
