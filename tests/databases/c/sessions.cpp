// With the libpq example's hooks, nothing that one borrower did to a session reaches the next.
#include "borrowers.hpp"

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

static void what_a_borrower_sets_in_libpq_does_not_reach_the_next() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings);
    int notices = 0;
    char *trace;
    size_t trace_size;
    FILE *const file = open_memstream(&trace, &trace_size);
    borrow(pool, [&](PGconn *pg) {
        PQsetNoticeReceiver(
            pg, [](void *count, const PGresult *) { ++*(int *)count; }, &notices);
        PQsetNoticeProcessor(
            pg, [](void *count, const char *) { ++*(int *)count; }, &notices);
        PQsetErrorVerbosity(pg, PQERRORS_SQLSTATE);
        CHECK(PQsetClientEncoding(pg, "LATIN1") == 0 && PQsetnonblocking(pg, 1) == 0);
        PQtrace(pg, file);
    });
    borrow(pool, [&](PGconn *pg) {
        CHECK(query(pg, "do $$begin raise notice 'this notice is expected'; end$$").empty());
        CHECK(notices == 0 && !PQisnonblocking(pg));
        CHECK(PQsetErrorVerbosity(pg, PQERRORS_DEFAULT) == PQERRORS_DEFAULT);
        CHECK(PQclientEncoding(pg) == pg_char_to_encoding("UTF8"));
        CHECK(query(pg, "select chr(233)") == "é");
    });
    fclose(file);
    CHECK(trace_size == 0 && stats_of(pool.get()).created == 1);
    free(trace);
}

static void a_release_sends_the_reset_and_does_not_wait_for_it() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings, MILLPOND_NO_LIMIT);
    borrow(pool, [](PGconn *pg) {
        CHECK(query(pg, "select pg_advisory_lock(2)").empty());
        control("blackhole");
    });
    millpond_lease lease;
    GIVES(MILLPOND_NOT_READY, millpond_try_acquire(pool.get(), &lease, nullptr));
    control("pass");
    AWAIT(as_admin("select count(*) from pg_locks where locktype = 'advisory'") == "0");
    CHECK(ask(pool, "select 1") == "1" && stats_of(pool.get()).created == 1);
}

static bool is_idle(const Pool &pool) {
    millpond_state state = MILLPOND_STATE_RESETTING;
    const auto note = [](void *last, const millpond_resource_info *row) {
        *static_cast<millpond_state *>(last) = row->state;
    };
    OK(millpond_pool_snapshot(pool.get(), note, &state, nullptr));
    return state == MILLPOND_STATE_IDLE;
}

static void the_next_loan_does_not_inherit_the_work_of_a_kept_connection() {
    const postgres_settings settings = {"", nullptr, false};
    const Pool pool = pool_of_one(settings);
    for (const char *late : {"set app.tenant = 'late'", "begin; set app.tenant = 'late'"}) {
        PGconn *kept = nullptr;
        borrow(pool, [&](PGconn *pg) { kept = pg; });
        // Only once the reset is over, since two threads must never be inside one PGconn.
        AWAIT(is_idle(pool));
        CHECK(query(kept, late).empty());
        CHECK(ask(pool, "select current_setting('app.tenant', true)").empty());
    }
    CHECK(stats_of(pool.get()).created == 3);
}

static void no_prepared_statement_goes_stale_for_more_than_one_loan() {
    for (const bool keep_session : {false, true}) {
        const postgres_settings settings = {"", nullptr, keep_session};
        const Pool pool = pool_of_one(settings);
        as_admin("drop table if exists c_wide; create table c_wide (a int)");
        int failures = 0;
        const auto select_all = [&](PGconn *pg) {
            if (query(pg, "select count(*) from pg_prepared_statements") == "0") {
                PQclear(PQprepare(pg, "all", "select * from c_wide", 0, nullptr));
            }
            PGresult *result = PQexecPrepared(pg, "all", 0, nullptr, nullptr, nullptr, 0);
            failures += int(PQresultStatus(result) != PGRES_TUPLES_OK);
            PQclear(result);
        };
        borrow(pool, select_all);
        as_admin("alter table c_wide add b int");
        for (int i = 0; i < 20; i++) borrow(pool, select_all);
        CHECK(failures == int(keep_session));
    }
}

int main() {
    RUN(session_state_is_reset_to_what_was_set_up);
    RUN(a_role_that_was_set_up_comes_back);
    RUN(an_unfinished_exchange_retires_the_connection);
    RUN(opting_out_keeps_the_session_but_not_a_transaction);
    RUN(what_a_borrower_sets_in_libpq_does_not_reach_the_next);
    RUN(a_release_sends_the_reset_and_does_not_wait_for_it);
    RUN(the_next_loan_does_not_inherit_the_work_of_a_kept_connection);
    RUN(no_prepared_statement_goes_stale_for_more_than_one_loan);
}
