// What the libpq example's set-up does holds for every loan, or the pool says why it cannot.
#include "borrowers.hpp"

#include <array>
#include <vector>

static std::string why_it_cannot_open(const postgres_settings &settings) {
    millpond_error error;
    GIVES(MILLPOND_UNAVAILABLE, millpond_pool_open(pool_of_one(settings).get(), nullptr, &error));
    return error.message;
}

static void every_loan_sees_what_setup_did_however_it_was_done() {
    as_admin("create function c_enter() returns text language sql as "
             "$$select set_config('app.region', 'eu', false)$$");
    const std::string padded = "set app.region = 'eu' --" + std::string(8 << 20, 'x');
    const char *const region = "select current_setting('app.region')";
    std::vector<std::array<const char *, 3>> setups_and_probes = {
        {"select set_config('app.' || name, 'eu', false) from unnest(array['region']) name", region,
         "eu"},
        {"select c_enter()", region, "eu"},
        {"set app.region = 'eu' -- a comment", region, "eu"},
        {"begin; set app.region = 'eu'", region, "eu"},
        {"set app.region = 'é\\u'", region, "é\\u"},
        {padded.c_str(), region, "eu"},
        {"prepare mine as select 'eu'", "execute mine", "eu"},
        {"create temp table mine as select 'eu'", "table mine", "eu"},
        {"set session characteristics as transaction isolation level serializable, read only",
         "select current_setting('transaction_isolation') || "
         "current_setting('transaction_read_only')",
         "serializableon"},
    };
    if (std::stoi(as_admin("show server_version_num")) >= 170000) {
        setups_and_probes.push_back(
            {"set transaction_timeout = '1h'", "show transaction_timeout", "1h"});
    }
    for (const auto &[setup, probe, expected] : setups_and_probes) {
        const postgres_settings settings = {"", setup, false};
        const Pool pool = pool_of_one(settings, MILLPOND_NO_LIMIT);
        for (int loan = 0; loan < 3; loan++) {
            const std::string got = ask(pool, probe);
            check_at(__FILE__, __LINE__, got == expected, probe, got.c_str());
            CHECK(ask(pool, "reset all; set app.region = 'us'; set client_encoding = 'LATIN1'; "
                            "set standard_conforming_strings = off; begin")
                      .empty());
        }
        CHECK(stats_of(pool.get()).created == 1);
    }
}

static void connecting_waits_on_no_lock() {
    as_admin("create table c_migrating (n int)");
    as_admin("begin; lock c_migrating");
    const postgres_settings settings = {"", "set app.region = 'eu'", false};
    const Pool pool = pool_of_one(settings);
    CHECK(ask(pool, "select 1") == "1" && ask(pool, "select 2") == "2");
    as_admin("rollback");
}

static void a_failed_setup_leaves_no_session() {
    const char *const setups_and_errors[][2] = {
        {"select 1 / 0", "division by zero"},
        {"select pg_terminate_backend(pg_backend_pid())", "conn"},
        {"copy (select 1) to stdout", "COPY"},
        {"select '\xe9'", "setup_sql must be UTF-8"},
    };
    for (const auto &[setup, expected] : setups_and_errors) {
        const std::string why = why_it_cannot_open({"application_name=c_failing", setup, false});
        SAYS(why.c_str(), expected);
        CHECK(why.find("keep_session") == std::string::npos);
        AWAIT(backends("application_name = 'c_failing'") == 0);
    }
}

static void a_server_that_rejects_the_reset_names_the_way_out() {
    as_admin("create role c_limited login; "
             "revoke execute on function pg_advisory_unlock_all from public");
    const std::string why = why_it_cannot_open({"user=c_limited", nullptr, false});
    SAYS(why.c_str(), "keep_session");
    SAYS(why.c_str(), "permission denied");
    const postgres_settings opted_out = {"user=c_limited", nullptr, true};
    CHECK(ask(pool_of_one(opted_out), "select 1") == "1");
    as_admin("grant execute on function pg_advisory_unlock_all to public");
}

static void a_wrong_password_is_tried_once() {
    const postgres_settings settings = {"user=guarded password=wrong", nullptr, false};
    const Pool pool = pool_of_one(settings);
    GIVES(MILLPOND_UNAVAILABLE, millpond_pool_open(pool.get(), nullptr, nullptr));
    CHECK(stats_of(pool.get()).create_failures == 1);
}

int main() {
    RUN(a_wrong_password_is_tried_once);
    RUN(every_loan_sees_what_setup_did_however_it_was_done);
    RUN(connecting_waits_on_no_lock);
    RUN(a_failed_setup_leaves_no_session);
    RUN(a_server_that_rejects_the_reset_names_the_way_out);
}
