// With the libpq example's hooks, nothing that one borrower did to a session reaches the next.
#include "postgres_pool.h"
#include "server.hpp"

#include <functional>
#include <memory>

using Pool = std::unique_ptr<millpond_pool, void (*)(millpond_pool *)>;

static Pool pool_of_one(const postgres_settings &settings) {
    millpond_pool *pool;
    millpond_config *config = postgres_config_new(&settings);
    millpond_config_set_max_size(config, 1);
    millpond_config_set_on_event(config, [](void *, const millpond_event *) {});
    OK(millpond_pool_new(config, &pool, nullptr));
    millpond_config_free(config);
    return {pool, millpond_pool_free};
}

static void borrow(const Pool &pool, const std::function<void(PGconn *)> &body) {
    millpond_lease lease;
    OK(millpond_acquire(pool.get(), &lease, nullptr));
    body(postgres_connection(&lease));
    OK(millpond_release(&lease));
}

static std::string ask(const Pool &pool, const std::string &sql) {
    std::string answer;
    borrow(pool, [&](PGconn *pg) { answer = query(pg, sql); });
    return answer;
}

static void session_state_is_reset_to_what_was_set_up() {
    const postgres_settings settings = {"options='-c search_path=app'",
                                        "set timezone = 'Asia/Tokyo'", false};
    const Pool pool = pool_of_one(settings);
    CHECK(ask(pool, "create role c_tenant; create table public.c_visits (n int)").empty());
    const char *const changes_and_probes[][3] = {
        {"set role c_tenant", "select current_user", "postgres"},
        {"set session authorization c_tenant", "select session_user", "postgres"},
        {"set search_path = tenant", "show search_path", "app"},
        {"set timezone = 'UTC'", "show timezone", "Asia/Tokyo"},
        {"set app.tenant = 'a'", "select current_setting('app.tenant', true)", ""},
        {"create temp table secrets ()", "select to_regclass('pg_temp.secrets') is null", "t"},
        {"prepare p as select 1", "select count(*) from pg_prepared_statements", "0"},
        {"listen news", "select count(*) from pg_listening_channels()", "0"},
        {"select pg_advisory_lock(1)", "select count(*) from pg_locks where locktype = 'advisory'",
         "0"},
        {"begin; insert into public.c_visits values (1)", "select count(*) from public.c_visits",
         "0"},
    };
    for (const auto &[change, probe, expected] : changes_and_probes) {
        CHECK(ask(pool, change) != "error");
        const std::string got = ask(pool, probe);
        check_at(__FILE__, __LINE__, got == expected, change, got.c_str());
    }
    CHECK(ask(pool, "begin; select 1 / 0") == "error" && ask(pool, "select 1") == "1");

    borrow(pool, [](PGconn *pg) { query(pg, "listen news; notify news, 'private'"); });
    borrow(pool, [](PGconn *pg) { CHECK(PQnotifies(pg) == nullptr); });
    CHECK(stats_of(pool.get()).created == 1);
}

static void a_role_that_was_set_up_comes_back() {
    for (const auto &settings : {postgres_settings{"options='-c role=c_tenant'", nullptr, false},
                                 postgres_settings{"", "set role c_tenant", false}}) {
        const Pool pool = pool_of_one(settings);
        CHECK(ask(pool, "set role postgres; select current_user") == "postgres");
        CHECK(ask(pool, "select current_user") == "c_tenant");
    }
}

static void an_unfinished_exchange_retires_the_connection() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings);
    borrow(pool, [](PGconn *pg) { CHECK(PQsendQuery(pg, "select 'late', pg_sleep(0.1)") == 1); });
    CHECK(ask(pool, "select 'mine'") == "mine");
    borrow(pool, [](PGconn *pg) { query(pg, "copy c_visits from stdin"); });
    CHECK(ask(pool, "select 'mine'") == "mine");
    borrow(pool, [](PGconn *pg) { CHECK(PQenterPipelineMode(pg) == 1); });
    CHECK(ask(pool, "select 'mine'") == "mine" && stats_of(pool.get()).created == 4);
}

static void opting_out_keeps_the_session_but_not_a_transaction() {
    const postgres_settings settings = {"", nullptr, true};
    const Pool pool = pool_of_one(settings);
    CHECK(ask(pool, "set search_path = tenant").empty() &&
          ask(pool, "show search_path") == "tenant");
    CHECK(ask(pool, "begin; insert into public.c_visits values (1)").empty());
    CHECK(ask(pool, "select count(*) from public.c_visits") == "0");
}

int main() {
    RUN(session_state_is_reset_to_what_was_set_up);
    RUN(a_role_that_was_set_up_comes_back);
    RUN(an_unfinished_exchange_retires_the_connection);
    RUN(opting_out_keeps_the_session_but_not_a_transaction);
}
