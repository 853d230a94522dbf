/* The ownership and misuse of database sessions. tests/databases/c has them talk to a server. */
#include "check.h"

static const char *no_setting(void *context, const char *name) {
    (void)context, (void)name;
    return NULL;
}

/* Its `postgres` is freed first, which a session must outlive. */
static millpond_session *opened(const char *setup_sql, millpond_status expected) {
    millpond_postgres *postgres = millpond_postgres_new(setup_sql, true);
    millpond_session *session;
    GIVES(expected, millpond_postgres_open(postgres, NULL, 7, no_setting, NULL, &session));
    millpond_postgres_free(postgres);
    return session;
}

static void a_session_gives_its_steps_and_then_null(void) {
    char setup_sql[] = "begin; set x.y = 1";
    millpond_session *session = opened(setup_sql, MILLPOND_OK);
    memset(setup_sql, 0, sizeof setup_sql);
    const char *sql;
    OK(millpond_session_next(session, NULL, NULL, false, &sql));
    OK(millpond_session_next(session, NULL, "7", false, &sql));
    SAYS(sql, "set x.y = 1");
    CHECK(!millpond_session_is_last_step(session));
    OK(millpond_session_next(session, NULL, NULL, true, &sql));
    SAYS(sql, "COMMIT");
    OK(millpond_session_next(session, NULL, NULL, false, &sql));
    OK(millpond_session_next(session, NULL, "off", false, &sql));
    CHECK(sql == NULL && !millpond_session_is_retired(session));

    OK(millpond_session_reset(session, NULL, true));
    OK(millpond_session_next(session, NULL, NULL, true, &sql));
    SAYS(sql, "ROLLBACK");
    CHECK(millpond_session_is_last_step(session) && !millpond_session_is_in_doubt(session));
    millpond_session_free(session);
}

static void bad_text_fails_the_hook(void) {
    CHECK(opened("select '\xe9'", MILLPOND_HOOK_FAILED) == NULL);
    millpond_session *session = opened(NULL, MILLPOND_OK);
    const char *sql;
    OK(millpond_session_next(session, NULL, NULL, false, &sql));
    GIVES(MILLPOND_HOOK_FAILED, millpond_session_next(session, NULL, "\xff", false, &sql));
    CHECK(sql == NULL);
    millpond_session_free(session);
}

static void null_is_refused_or_ignored(void) {
    millpond_postgres *postgres = millpond_postgres_new(NULL, false);
    millpond_session *session;
    const char *sql;
    GIVES(MILLPOND_NULL_ARGUMENT,
          millpond_postgres_open(NULL, NULL, 7, no_setting, NULL, &session));
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_postgres_open(postgres, NULL, 7, NULL, NULL, &session));
    GIVES(MILLPOND_NULL_ARGUMENT,
          millpond_postgres_open(postgres, NULL, 7, no_setting, NULL, NULL));
    CHECK(session == NULL);
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_session_reset(NULL, NULL, false));
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_session_next(NULL, NULL, NULL, false, &sql));
    GIVES(MILLPOND_HOOK_FAILED, millpond_session_fail(NULL, NULL, NULL, NULL));
    CHECK(millpond_session_is_retired(NULL) && !millpond_session_is_in_doubt(NULL) &&
          !millpond_session_is_last_step(NULL));
    OK(millpond_postgres_open(postgres, NULL, 7, no_setting, NULL, &session));
    GIVES(MILLPOND_NULL_ARGUMENT, millpond_session_next(session, NULL, NULL, false, NULL));
    millpond_session_note_error(session, NULL);
    millpond_session_note_error(NULL, "25006");
    millpond_session_free(session);
    millpond_session_free(NULL);
    millpond_postgres_free(postgres);
    millpond_postgres_free(NULL);
}

int main(void) {
    RUN(a_session_gives_its_steps_and_then_null);
    RUN(bad_text_fails_the_hook);
    RUN(null_is_refused_or_ignored);
}
