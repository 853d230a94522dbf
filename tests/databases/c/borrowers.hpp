// Pools with the libpq example's hooks, and a superuser who watches them from outside.
#ifndef BORROWERS_HPP
#define BORROWERS_HPP

#include "postgres_pool.h"
#include "server.hpp"

#include <functional>
#include <memory>

using Pool = std::unique_ptr<millpond_pool, void (*)(millpond_pool *)>;

inline Pool pool_of(int size, const postgres_settings &settings, int64_t hook_timeout_ms = 5000) {
    millpond_pool *pool;
    millpond_config *config = postgres_config_new(&settings);
    millpond_config_set_max_size(config, size);
    millpond_config_set_hook_timeout_ms(config, hook_timeout_ms);
    millpond_config_set_on_event(config, [](void *, const millpond_event *) {});
    OK(millpond_pool_new(config, &pool, nullptr));
    millpond_config_free(config);
    return {pool, millpond_pool_free};
}

inline Pool pool_of_one(const postgres_settings &settings, int64_t hook_timeout_ms = 5000) {
    return pool_of(1, settings, hook_timeout_ms);
}

inline void borrow(const Pool &pool, const std::function<void(PGconn *)> &body) {
    millpond_lease lease;
    millpond_error error;
    const bool is_lent = millpond_acquire(pool.get(), &lease, &error) == MILLPOND_OK;
    check_at(__FILE__, __LINE__, is_lent, "a loan", is_lent ? "" : error.message);
    body(postgres_connection(&lease));
    OK(millpond_release(&lease));
}

inline std::string ask(const Pool &pool, const std::string &sql) {
    std::string answer;
    borrow(pool, [&](PGconn *pg) { answer = query(pg, sql); });
    return answer;
}

/// The conninfo of the server itself, with no proxy or pooler between.
inline std::string direct() {
    const char *port = getenv("MILLPOND_DIRECT_PORT");
    check_at(__FILE__, __LINE__, port != nullptr, "being run by tests/servers/run.py", "");
    return std::string("port=") + port + " ";
}

inline std::string as_admin(const std::string &sql) {
    static PGconn *const admin =
        PQconnectdb((direct() + "options=-cclient_min_messages=error").c_str());
    std::string answer = query(admin, sql);
    check_at(__FILE__, __LINE__, answer != "error", sql.c_str(), PQerrorMessage(admin));
    return answer;
}

/// How many of the server's sessions meet a condition on pg_stat_activity.
inline int backends(const std::string &condition) {
    return std::stoi(as_admin("select count(*) from pg_stat_activity where " + condition));
}

#endif
