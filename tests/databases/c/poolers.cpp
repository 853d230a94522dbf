// The libpq example behind PgBouncer, which with_pgbouncer.py puts at PGPORT.
#include "borrowers.hpp"

static void what_the_connection_string_sets_holds_for_every_loan() {
    if (as_admin("select count(*) from pg_database where datname = 'c_latin'") == "0") {
        as_admin("create database c_latin encoding 'LATIN1' template template0");
    }
    CHECK(setenv("PGTZ", "Asia/Tokyo", 1) == 0);
    const postgres_settings settings = {
        "dbname=c_latin client_encoding=UTF8 application_name=c_orders", nullptr, false};
    const Pool pool = pool_of_one(settings);
    for (int loan = 0; loan < 3; loan++) {
        CHECK(ask(pool, "select concat_ws(' ', 'caf' || chr(233), current_setting('timezone'), "
                        "current_setting('application_name'))") == "café Asia/Tokyo c_orders");
        CHECK(ask(pool, "set timezone = 'UTC'; set application_name = 'other'").empty());
    }
    CHECK(stats_of(pool.get()).created == 1);
}

static void an_abandoned_query_is_cancelled() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings);
    borrow(pool, [](PGconn *pg) {
        CHECK(PQsendQuery(pg, "select pg_sleep(600)") == 1);
        AWAIT(backends("wait_event = 'PgSleep'") == 1);
    });
    AWAIT(backends("wait_event = 'PgSleep'") == 0);
    CHECK(ask(pool, "select 'mine'") == "mine");
}

int main() {
    RUN(what_the_connection_string_sets_holds_for_every_loan);
    RUN(an_abandoned_query_is_cancelled);
}
