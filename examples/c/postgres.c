/* Usage: postgres [CONNINFO]. Without one, libpq reads PGHOST, PGUSER and the like. */
#include "postgres_pool.h"

#include <stdio.h>

static bool serve(millpond_pool *pool) {
    millpond_lease lease;
    millpond_error error;
    if (millpond_acquire(pool, &lease, &error) != MILLPOND_OK) {
        fprintf(stderr, "%s\n", error.message);
        return false;
    }
    PGresult *result = PQexec(postgres_connection(&lease), "select pg_backend_pid()");
    bool ok = PQresultStatus(result) == PGRES_TUPLES_OK;
    if (ok) {
        printf("served by backend %s\n", PQgetvalue(result, 0, 0));
    } else {
        fputs(PQerrorMessage(postgres_connection(&lease)), stderr);
    }
    PQclear(result);
    millpond_lease_end(&lease, ok ? MILLPOND_END_CLEAN : MILLPOND_END_ERROR);
    return ok;
}

int main(int argc, char **argv) {
    static struct postgres_settings settings = {.setup_sql = "set statement_timeout = '30s'"};
    settings.conninfo = argc > 1 ? argv[1] : "";

    millpond_pool *pool;
    millpond_error error;
    millpond_config *config = postgres_config_new(&settings);
    millpond_config_set_name(config, "postgres");
    millpond_config_set_max_size(config, 10);
    bool ok = millpond_pool_new(config, &pool, &error) == MILLPOND_OK &&
              millpond_pool_open(pool, NULL, &error) == MILLPOND_OK;
    millpond_config_free(config);
    if (!ok) fprintf(stderr, "%s\n", error.message);

    for (int i = 0; ok && i < 3; i++) ok = serve(pool);
    millpond_pool_free(pool);
    return !ok;
}
