/* millpond's hooks for libpq. Copy this file and postgres_pool.c into your program. */
#ifndef POSTGRES_POOL_H
#define POSTGRES_POOL_H

#include <libpq-fe.h>
#include <millpond.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It must outlive the pools that are made from it. */
struct postgres_settings {
    /* As for PQconnectdb. What it sets, as in options='-c search_path=app', every borrower sees. */
    const char *conninfo;
    /* SQL whose effect on the session holds for every loan, or NULL. Each reset runs it again. */
    const char *setup_sql;
    /* By default each return wipes the session, so that no role, setting, temporary table, advisory
     * lock, LISTEN or prepared statement reaches the next borrower. With this, all of them do, and
     * only an open transaction is rolled back. */
    bool keep_session;
};

/* A config with its hooks and its finalizer set; do not replace them. Add your options and an
 * `on_event`, make the pool, and free the config as any other. */
millpond_config *postgres_config_new(const struct postgres_settings *settings);

/* The lease's connection; or NULL, which libpq refuses, if the lease is stale. Ask for it in each
 * loan, and never call PQfinish on it. */
PGconn *postgres_connection(const millpond_lease *lease);

#ifdef __cplusplus
}
#endif

#endif
