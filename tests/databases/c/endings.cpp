// When the libpq example retires a connection, and what it leaves on the server.
#include "borrowers.hpp"

#include <sys/resource.h>

static const char *const SLEEPING = "wait_event = 'PgSleep'";

static void abandoned_queries_are_cancelled_within_the_cap() {
    as_admin("create table c_late (n int)");
    const std::string conninfo = direct() + "application_name=c_abandoning";
    const postgres_settings settings = {conninfo.c_str(), nullptr, false};
    const char *const insert = "insert into c_late select 1 from pg_sleep(600)";
    const std::function<void(PGconn *)> ways[] = {
        [&](PGconn *pg) { CHECK(PQsendQuery(pg, insert) == 1); },
        [&](PGconn *pg) { CHECK(PQsendQuery(pg, "copy (select pg_sleep(600)) to stdout") == 1); },
        [&](PGconn *pg) {
            CHECK(PQenterPipelineMode(pg) == 1);
            for (int i = 0; i < 2; i++) {
                PQsendQueryParams(pg, insert, 0, nullptr, nullptr, nullptr, nullptr, 0);
                CHECK(PQpipelineSync(pg) == 1);
            }
        },
    };
    Pool pool = pool_of(2, settings, MILLPOND_NO_LIMIT);
    for (int i = 0; i < 12; i++) {
        borrow(pool, [&](PGconn *pg) {
            CHECK(backends("application_name = 'c_abandoning'") <= 2);
            ways[i % 3](pg);
        });
    }
    pool.reset();
    CHECK(backends("application_name = 'c_abandoning'") == 0);
    CHECK(as_admin("select count(*) from c_late") == "0");
}

static void a_half_read_stream_is_replaced() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings, MILLPOND_NO_LIMIT);
    borrow(pool, [](PGconn *pg) {
        CHECK(PQsendQuery(pg, "select generate_series(1, 1e12)") == 1 &&
              PQsetSingleRowMode(pg) == 1);
        PQclear(PQgetResult(pg));
    });
    CHECK(ask(pool, "select 'mine'") == "mine" && stats_of(pool.get()).created == 2);
}

static void a_reset_that_hangs_on_the_server_is_cancelled() {
    as_admin("create table c_delay as select 0 seconds");
    const postgres_settings settings = {"", "select pg_sleep(seconds) from c_delay", false};
    const Pool pool = pool_of_one(settings, 1000);
    borrow(pool, [](PGconn *) { as_admin("update c_delay set seconds = 600"); });
    AWAIT(stats_of(pool.get()).destroyed == 1 && backends(SLEEPING) == 0);
}

static void a_silent_server_holds_up_no_hook_even_with_no_descriptor_free() {
    for (const bool has_descriptors : {true, false}) {
        const postgres_settings settings = {"", nullptr, false};
        const Pool pool = pool_of_one(settings, 300);
        rlimit usual{};
        CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
        borrow(pool, [&](PGconn *) {
            control("blackhole");
            // poll refuses more descriptors than the limit, so it is not 0.
            const rlimit exhausted = {1, usual.rlim_max};
            CHECK(has_descriptors || setrlimit(RLIMIT_NOFILE, &exhausted) == 0);
        });
        AWAIT(stats_of(pool.get()).destroyed == 1);
        CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
        control("drop");
        control("pass");
        CHECK(ask(pool, "select 1") == "1");
    }
}

static void ordinary_errors_keep_the_connection() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings);
    for (const char *failing :
         {"select 'timeout'::int", "set statement_timeout = 10; select pg_sleep(600)",
          "begin read only; insert into c_late values (1)"}) {
        millpond_lease lease;
        OK(millpond_acquire(pool.get(), &lease, nullptr));
        CHECK(query(postgres_connection(&lease), failing) == "error");
        OK(millpond_lease_end(&lease, MILLPOND_END_ERROR));
    }
    CHECK(ask(pool, "select 1") == "1" && stats_of(pool.get()).created == 1);
}

static void a_pool_of_replicas_does_not_churn() {
    const postgres_settings settings = {"options=-cdefault_transaction_read_only=on", nullptr,
                                        false};
    const Pool pool = pool_of_one(settings);
    for (int i = 0; i < 10; i++) CHECK(ask(pool, "insert into c_late values (1)") == "error");
    CHECK(stats_of(pool.get()).created == 1);
}

static void make_read_only(const std::string &value) {
    as_admin("alter system set default_transaction_read_only = " + value);
    as_admin("select pg_reload_conf()");
    AWAIT(as_admin("show default_transaction_read_only") == value);
}

static void a_primary_that_turns_read_only_loses_all_its_connections() {
    const postgres_settings settings = {"application_name=c_demoted", nullptr, false};
    const Pool pool = pool_of(3, settings);
    borrow(pool, [&](PGconn *) { borrow(pool, [&](PGconn *) { ask(pool, "select 1"); }); });
    borrow(pool, [](PGconn *pg) {
        make_read_only("on");
        AWAIT(query(pg, "show default_transaction_read_only") == "on");
        CHECK(query(pg, "insert into c_late values (1)") == "error");
    });
    make_read_only("off");
    CHECK(ask(pool, "insert into c_late values (1)").empty());
    AWAIT(stats_of(pool.get()).destroyed == 3);
}

int main() {
    RUN(abandoned_queries_are_cancelled_within_the_cap);
    RUN(a_half_read_stream_is_replaced);
    RUN(a_reset_that_hangs_on_the_server_is_cancelled);
    RUN(a_silent_server_holds_up_no_hook_even_with_no_descriptor_free);
    RUN(ordinary_errors_keep_the_connection);
    RUN(a_pool_of_replicas_does_not_churn);
    RUN(a_primary_that_turns_read_only_loses_all_its_connections);
}
