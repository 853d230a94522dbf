/*
 * millpond: a pool for connections, and anything else that is dear to make.
 *
 * Start at millpond_config_new, millpond_pool_new, millpond_acquire and millpond_release.
 *
 * Suspect    A resource is suspect when a sibling was found dead or discarded, or its last borrower
 *            failed. It is validated before its next loan.
 * Stuck      A hook is stuck once it is past its timeout. Its resource then stops counting towards
 *            `max_size`, up to `max_stuck` of them.
 * Statuses   0 is success. `error` may always be NULL, and is written only if the status is not 0.
 * Pointers   NULL where it is not allowed gives MILLPOND_NULL_ARGUMENT. Text is UTF-8, and is copied
 *            unless a comment says otherwise.
 * Threads    Any thread may call any function, from inside a hook too. Only a config must not be
 *            changed while another thread uses it. The pool's own threads take none of your
 *            signals, and never keep the process alive. A process started on one inherits its
 *            blocked mask, so start it with posix_spawnattr_setsigmask.
 * Callbacks  They run under no lock, and must return: no longjmp, C++ exception, pthread_exit or
 *            pthread_cancel. Pointers that they are given last until they return.
 * Fork       A child finds each pool empty and working. No hook sees what it inherited, and inherited
 *            leases and requests are stale.
 * Growth     The ABI of libmillpond.so.1 only grows. Expect new statuses, event kinds and states,
 *            and new fields at the end of a struct that the library owns or is told the size of.
 *
 * Generated from pool-ffi/src by `make header`.
 */

#ifndef MILLPOND_H
#define MILLPOND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// As a count or a duration: no limit, or never.
#define MILLPOND_NO_LIMIT INT64_MAX

// As the timeout of one call: the pool's `acquire_timeout_ms`, or 30 s for a close.
#define MILLPOND_DEFAULT_TIMEOUT INT64_MIN

// Initialises a `millpond_acquire_options` with the defaults, and with this file and line.
#define MILLPOND_ACQUIRE_OPTIONS_INIT \
    {sizeof(millpond_acquire_options), MILLPOND_DEFAULT_TIMEOUT, 0, __LINE__, __FILE__, NULL, NULL}

// One run of a hook. It gives the hook's deadline, and takes its error.
typedef struct millpond_call millpond_call;

// Hooks and options, from which any number of pools can be made.
typedef struct millpond_config millpond_config;

// A pool, or the singleton's permanent handle.
typedef struct millpond_pool millpond_pool;

// What the PostgreSQL sessions of one pool share. With it your hooks reset a session, and judge its
// errors, as millpond's adapters for other languages do. The functions do no I/O: they give you SQL
// to send. examples/c/postgres_pool.c has the hooks for libpq.
typedef struct millpond_postgres millpond_postgres;

// An acquire that is under way.
typedef struct millpond_request millpond_request;

// One connection's session. Like the connection, it is for one thread at a time. Each function that
// takes a `call`, which may be NULL, says through it why it failed, so that a hook can return the
// status as it is. After a failure the connection must retire.
typedef struct millpond_session millpond_session;

// What a call or a hook came to: `MILLPOND_OK`, or why not.
typedef int32_t millpond_status;

// Makes one resource, on a thread of the pool's, and stores it in `*resource`. Any value will do,
// NULL too. After a failure the pool destroys nothing, so clean up before you return.
typedef millpond_status (*millpond_create_fn)(void *user,
                                              struct millpond_call *call,
                                              void **resource);

// `destroy` or `abort`, on a thread of the pool's.
typedef void (*millpond_action_fn)(void *user, struct millpond_call *call, void *resource);

// Frees `pointer`, on any thread.
typedef void (*millpond_free_fn)(void *pointer);

// `validate`, `reset` or `finish_reset`. Any status but `MILLPOND_OK` retires the resource, apart
// from those that `millpond_config_set_finish_reset` describes.
typedef millpond_status (*millpond_check_fn)(void *user, struct millpond_call *call, void *resource);

// `is_broken`. True retires the resource.
typedef bool (*millpond_is_broken_fn)(void *user, struct millpond_call *call, void *resource);

// What happened.
typedef int32_t millpond_event_kind;

// Something that an operator may want to know. A field that does not apply is NULL or 0.
typedef struct millpond_event {
    // One of `MILLPOND_EVENT_*`.
    millpond_event_kind kind;
    // Whether this would have gone to stderr without an `on_event`.
    bool is_warning;
    // `kind` as a stable word, such as "hook_failure".
    const char *kind_name;
    // The pool's name, unescaped.
    const char *pool_name;
    // One line, safe to log, that names the pool.
    const char *message;
    // Why a resource was destroyed, as a stable word such as "idle_timeout".
    const char *reason;
    // Which hook failed, such as "validate".
    const char *hook;
    // Where a leaked resource was borrowed, as "file:line".
    const char *site;
    // How long a create took, or a leaked loan has lasted.
    double duration_ms;
    // What the failed hook gave `millpond_call_fail`, unescaped.
    const char *cause;
    // What the failed hook gave `millpond_call_fail_with`.
    void *payload;
    // What came with `payload`. Do not call it: it only tells you the type.
    millpond_free_fn free_payload;
} millpond_event;

// Is told of each event, on whichever thread caused it.
typedef void (*millpond_event_fn)(void *user, const struct millpond_event *event);

// Which idle resource is lent next.
typedef int32_t millpond_idle_order;

// Why a call failed. It needs no initialising and no freeing.
typedef struct millpond_error {
    // What the call returned.
    millpond_status status;
    // What the hook that is to blame returned, or 0.
    millpond_status cause_status;
    // One line, safe to log, that says what the pool was doing. It includes the cause.
    char message[2048];
    // What the hook that is to blame gave `millpond_call_fail`, unescaped; or empty.
    char cause[512];
    // Room for later versions.
    uint64_t reserved[8];
} millpond_error;

// Shows a failing call the payload of the hook that is to blame, just before that call returns.
// Other callers may be reading it too. Do not call `free_payload`: it only tells you the type.
typedef void (*millpond_payload_fn)(void *context, void *payload, millpond_free_fn free_payload);

// The options of one call. Start from `MILLPOND_ACQUIRE_OPTIONS_INIT`.
typedef struct millpond_acquire_options {
    // `sizeof(millpond_acquire_options)`.
    size_t struct_size;
    // One deadline for queueing, create and validate: 0 or more, `MILLPOND_NO_LIMIT` or
    // `MILLPOND_DEFAULT_TIMEOUT`.
    int64_t timeout_ms;
    // Higher is served first.
    int32_t priority;
    // With 0, `file` is the whole description of the borrower.
    uint32_t line;
    // Where the loan is made, or NULL. It is not copied, so it must outlast the pool and its leases.
    const char *file;
    // May be NULL.
    millpond_payload_fn on_payload;
    // For `on_payload`.
    void *context;
} millpond_acquire_options;

// The sole right to one resource. It may be copied, and ended on any thread, even after its pool was
// freed. Ending one copy makes them all stale. A zeroed lease is stale.
typedef struct millpond_lease {
    // What `create` made. Ending the lease sets it to NULL, in that copy only.
    void *resource;
    // The library's own.
    uint64_t reserved[5];
} millpond_lease;

// How the work on a resource ended.
typedef int32_t millpond_ending;

// Says that a request is worth polling again. It runs on any thread, perhaps inside another call of
// yours or before `millpond_acquire_start` returns, and must not block: wake your loop, say with an
// eventfd or `uv_async_send`.
typedef void (*millpond_notify_fn)(void *context);

// Counts at one moment, and totals since the pool was made (or since the fork, in a child).
typedef struct millpond_stats {
    // Resources that exist: idle, in use, or being validated or destroyed. Stuck ones are apart.
    uint64_t size;
    // Resources waiting for a borrower.
    uint64_t idle;
    // Resources lent, or being reset.
    uint64_t in_use;
    // Creates under way.
    uint64_t creating;
    // Callers in the queue.
    uint64_t waiting;
    // Resources, or creates, whose hook is past its timeout.
    uint64_t stuck;
    // 1 while the breaker is open, else 0.
    uint64_t breaker_open;
    // The current `min_size`.
    uint64_t min_size;
    // The current `max_size`.
    uint64_t max_size;
    // Loans made.
    uint64_t acquired;
    // Callers that had to queue, however their wait ended.
    uint64_t waited;
    // The sum of finished waits.
    double wait_time_ms;
    // Callers whose deadline passed.
    uint64_t timeouts;
    // Creates that succeeded.
    uint64_t created;
    // The time that those took.
    double create_time_ms;
    // Creates that failed or timed out, and resources rejected before their first loan.
    uint64_t create_failures;
    // Destroys finished.
    uint64_t destroyed;
    // Loans reported as leaks.
    uint64_t leaks;
} millpond_stats;

// What a resource is doing.
typedef int32_t millpond_state;

// One row of a snapshot.
typedef struct millpond_resource_info {
    // Counts up from 1 as creates begin. Events name resources by it.
    uint64_t id;
    // One of `MILLPOND_STATE_*`.
    millpond_state state;
    // The same as a stable word, such as "in_use".
    const char *state_name;
    // The time since it was made, or since its create began.
    double age_ms;
    // The time since it was last lent or returned; -1 before its first loan.
    double last_use_ms;
    // Loans so far, the current one included.
    uint64_t uses;
    // How long ago its loan began; -1 if it is not lent.
    double held_for_ms;
    // Where it was borrowed, as "file:line"; NULL if it is not lent, or that was not recorded.
    const char *site;
} millpond_resource_info;

// Is shown one row of a snapshot.
typedef void (*millpond_visit_fn)(void *context, const struct millpond_resource_info *row);

// The value that the server has reported for a setting, as from `PQparameterStatus`; or NULL.
typedef const char *(*millpond_setting_fn)(void *context, const char *name);

// Success.
#define MILLPOND_OK 0

// Nothing became free before the deadline.
#define MILLPOND_ACQUIRE_TIMEOUT 1

// `max_waiters` callers were already waiting.
#define MILLPOND_QUEUE_FULL 2

// Creates keep failing, and the breaker is open.
#define MILLPOND_UNAVAILABLE 3

// The pool was closed.
#define MILLPOND_POOL_CLOSED 4

// The lease has ended, never began, or was inherited through a fork. Nothing changed.
#define MILLPOND_STALE_LEASE 5

// A bad option or argument, or a singleton that is unconfigured or configured twice.
#define MILLPOND_CONFIG_ERROR 6

// A pointer that is required was NULL. Nothing changed.
#define MILLPOND_NULL_ARGUMENT 7

// A call that does not wait has no resource to give yet.
#define MILLPOND_NOT_READY 8

// For hooks to return. Any other status but 0 means the same, apart from the two of a reset in two
// steps.
#define MILLPOND_HOOK_FAILED 9

// A bug in millpond.
#define MILLPOND_INTERNAL_ERROR 10

// For `reset` and `finish_reset` to return, if there is a `finish_reset`: the reply has yet to come.
#define MILLPOND_RESET_PENDING 11

// For `reset` to return, if there is a `finish_reset`: a thread of the pool's must run that at once.
#define MILLPOND_RESET_DEFERRED 12

// Lend a recently used resource, so that the surplus ages out.
#define MILLPOND_IDLE_RECENT 0

// Lend the resource that has been idle longest, so that use is spread evenly.
#define MILLPOND_IDLE_FIFO 1

// The work finished: as `millpond_release`.
#define MILLPOND_END_CLEAN 0

// The work failed. With a `reset` the resource is reset and made suspect; without, it is destroyed.
#define MILLPOND_END_ERROR 1

// The work was cut short, so a reply may still be on its way. The resource is destroyed.
#define MILLPOND_END_INTERRUPTED 2

// Its `create` is running.
#define MILLPOND_STATE_CREATING 0

// It is waiting for a borrower.
#define MILLPOND_STATE_IDLE 1

// It is lent.
#define MILLPOND_STATE_IN_USE 2

// Its `validate` is running.
#define MILLPOND_STATE_VALIDATING 3

// Its `reset` is running.
#define MILLPOND_STATE_RESETTING 4

// Its `destroy` is running.
#define MILLPOND_STATE_DESTROYING 5

// One of its hooks is past its timeout.
#define MILLPOND_STATE_STUCK 6

// A resource was made, in `duration_ms`.
#define MILLPOND_EVENT_CREATE 0

// A resource was destroyed, for `reason`.
#define MILLPOND_EVENT_DESTROY 1

// `hook` failed, or ran past its timeout.
#define MILLPOND_EVENT_HOOK_FAILURE 2

// A caller's deadline passed.
#define MILLPOND_EVENT_TIMEOUT 3

// A loan from `site` has lasted `duration_ms`, which is past `warn_leak_after_ms`.
#define MILLPOND_EVENT_LEAK 4

// Callers now fail at once.
#define MILLPOND_EVENT_BREAKER_OPEN 5

// Creates work again.
#define MILLPOND_EVENT_BREAKER_CLOSE 6

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The text is static.
const char *millpond_version(void);

// The name of a status, such as "MILLPOND_STALE_LEASE". The text is static, and never NULL.
const char *millpond_status_name(millpond_status status);

// Starts a config with the default options; never NULL. `destroy` may be NULL if there is nothing to
// close. Every hook is given `user`, and hooks run side by side on several threads.
//
// The setters' statuses may be ignored: making a pool fails for as long as `create` is NULL or some
// option's last value was refused, and its error says which. A NULL hook is no hook.
struct millpond_config *millpond_config_new(millpond_create_fn create,
                                            millpond_action_fn destroy,
                                            void *user);

// Frees a config. Pools that were made from it are not affected. NULL is ignored.
void millpond_config_free(struct millpond_config *config);

// Hands over `user`. `finalize` runs once, on any thread, when the config and all its pools have been
// freed and their last hook has returned.
millpond_status millpond_config_set_finalizer(struct millpond_config *config,
                                              millpond_free_fn finalize);

// Checks, on a thread of the pool's, a resource that is suspect or has been unused for a while.
millpond_status millpond_config_set_validate(struct millpond_config *config,
                                             millpond_check_fn validate);

// Cleans a resource on each return, on the releasing thread.
millpond_status millpond_config_set_reset(struct millpond_config *config, millpond_check_fn reset);

// Lets `reset` send a request and return `MILLPOND_RESET_PENDING`, so that the releaser does not
// wait for the reply; or return `MILLPOND_RESET_DEFERRED`, to leave its work to a thread of the
// pool's. The resource is not lent until `finish_reset` returns `MILLPOND_OK`, but it may be
// destroyed before.
//
// `finish_reset` reads the reply, mostly on the next borrower's thread. It must wait no longer than
// `millpond_call_remaining_ms`, which may be 0, and then returns `MILLPOND_RESET_PENDING` if the
// reply has yet to come.
millpond_status millpond_config_set_finish_reset(struct millpond_config *config,
                                                 millpond_check_fn finish_reset);

// Spots a dead resource on each loan and return, on the caller's thread. It must not block.
millpond_status millpond_config_set_is_broken(struct millpond_config *config,
                                              millpond_is_broken_fn is_broken);

// Unblocks a `validate` or `reset`, or a `finish_reset` on a thread of the pool's, that is past its
// timeout, say by shutting its socket. It runs beside that hook, on the same resource, and never
// beside `destroy`.
millpond_status millpond_config_set_abort(struct millpond_config *config, millpond_action_fn abort);

// Listens to the pool. Without it, failures and leaks go to stderr, a line each.
millpond_status millpond_config_set_on_event(struct millpond_config *config,
                                             millpond_event_fn on_event);

// Names the pool in errors and events, in 1 to 256 bytes. Default: "default".
millpond_status millpond_config_set_name(struct millpond_config *config, const char *name);

// Which idle resource is lent next. Default: `MILLPOND_IDLE_RECENT`.
millpond_status millpond_config_set_idle_order(struct millpond_config *config,
                                               millpond_idle_order order);

// How many resources are kept alive, and refilled unprompted. Default: 0.
millpond_status millpond_config_set_min_size(struct millpond_config *config, int64_t count);

// The cap on resources, from 1 to 1,000,000. Default: 10.
millpond_status millpond_config_set_max_size(struct millpond_config *config, int64_t count);

// Idle resources beyond this retire within a second. Default: `max_size`.
millpond_status millpond_config_set_max_idle(struct millpond_config *config, int64_t count);

// How long an acquire waits. Default: 30 s.
millpond_status millpond_config_set_acquire_timeout_ms(struct millpond_config *config, int64_t ms);

// Beyond this many waiting callers, an acquire fails at once. Callers for whom the pool has room are not
// counted. Default: no limit.
millpond_status millpond_config_set_max_waiters(struct millpond_config *config,
                                                int64_t count);

// A resource unused for this long retires, down to `min_size`. Default: 10 min.
millpond_status millpond_config_set_idle_timeout_ms(struct millpond_config *config, int64_t ms);

// A resource retires at this age, less up to a quarter drawn at random. Default: 30 min.
millpond_status millpond_config_set_max_lifetime_ms(struct millpond_config *config, int64_t ms);

// Loans before a resource retires. Default: no limit.
millpond_status millpond_config_set_max_uses(struct millpond_config *config, int64_t count);

// A resource unused for this long is validated before a loan; with 0, always. Default: 500 ms.
millpond_status millpond_config_set_validate_after_ms(struct millpond_config *config, int64_t ms);

// How often an idle resource is validated. Default: 2 min.
millpond_status millpond_config_set_validate_every_ms(struct millpond_config *config, int64_t ms);

// When a `create` counts as stuck. Default: 30 s.
millpond_status millpond_config_set_create_timeout_ms(struct millpond_config *config, int64_t ms);

// When a `validate`, `reset` or `destroy` counts as stuck. Default: 5 s.
millpond_status millpond_config_set_hook_timeout_ms(struct millpond_config *config, int64_t ms);

// Creates at once. Default: a quarter of `max_size`, and at least 4.
millpond_status millpond_config_set_max_creating(struct millpond_config *config, int64_t count);

// How many stuck resources may exist beyond `max_size`. Default: `max_size`, or 0 if that is 1.
millpond_status millpond_config_set_max_stuck(struct millpond_config *config, int64_t count);

// Failed rounds of create in a row before callers fail at once. Default: 5.
millpond_status millpond_config_set_breaker_threshold(struct millpond_config *config,
                                                      int64_t count);

// A loan this old is reported, once. Default: 60 s.
millpond_status millpond_config_set_warn_leak_after_ms(struct millpond_config *config, int64_t ms);

// The milliseconds left before this hook counts as stuck, rounded up; or `MILLPOND_NO_LIMIT`. A
// thread cannot be killed, so pass this on to your I/O. It is 0 once time is up, and for NULL.
int64_t millpond_call_remaining_ms(const struct millpond_call *call);

// Says why this hook failed, and returns `MILLPOND_HOOK_FAILED` for the hook to return. A hook that
// has no status fails by calling this. `text` may be NULL.
millpond_status millpond_call_fail(struct millpond_call *call, const char *text);

// As `millpond_call_fail`, with an error object of your own for `on_payload` and `on_event` to see.
// Takes over `payload`, even if `call` is NULL: `free_payload`, which may be NULL, runs once.
millpond_status millpond_call_fail_with(struct millpond_call *call,
                                        const char *text,
                                        void *payload,
                                        millpond_free_fn free_payload);

// Makes a pool, which starts nothing until it is used. On failure `*pool` is NULL.
millpond_status millpond_pool_new(const struct millpond_config *config,
                                  struct millpond_pool **pool,
                                  struct millpond_error *error);

// Closes a pool and gives up its handle. It fails the waiters, and waits up to 30 s for the hooks
// that are running and not stuck. It does not wait for leases: they stay valid, and releasing one
// destroys its resource. From now on only the pool's own hooks may start a call with this handle.
//
// The singleton's handle stays valid, and can be configured again. NULL is ignored.
void millpond_pool_free(struct millpond_pool *pool);

// As `millpond_pool_free`, but waits at most `timeout_ms` for the hooks: for a destructor or an exit
// path. Running out of time is no failure; the hooks go on, and the finalizer follows the last. If
// the status is not 0, nothing was freed; NULL gives `MILLPOND_NULL_ARGUMENT`.
millpond_status millpond_pool_free_within(struct millpond_pool *pool,
                                          int64_t timeout_ms,
                                          struct millpond_error *error);

// Waits for `min_size` resources, and at least one, so that a bad address fails at start-up. Of
// `options`, which may be NULL, it uses the timeout and `on_payload`.
millpond_status millpond_pool_open(struct millpond_pool *pool,
                                   const struct millpond_acquire_options *options,
                                   struct millpond_error *error);

// Changes `max_size`. A pool that is now too big shrinks as loans return.
millpond_status millpond_pool_resize(struct millpond_pool *pool,
                                     int64_t max_size,
                                     struct millpond_error *error);

// Changes `min_size` and `max_size` together.
millpond_status millpond_pool_resize_between(struct millpond_pool *pool,
                                             int64_t min_size,
                                             int64_t max_size,
                                             struct millpond_error *error);

// Replaces every resource, the lent ones when they return: for a failover or new credentials.
millpond_status millpond_pool_retire_all(struct millpond_pool *pool, struct millpond_error *error);

// Fails the waiters, destroys the idle resources, and waits up to `timeout_ms` for the rest. Running
// out of time is no failure: `*outstanding`, unless NULL, is how many are left, and a snapshot says
// who has them. It can be repeated. A closed pool stays closed, and must still be freed.
millpond_status millpond_pool_close(struct millpond_pool *pool,
                                    int64_t timeout_ms,
                                    size_t *outstanding,
                                    struct millpond_error *error);

// The singleton's handle, for any function that takes a pool. It is never NULL, never changes, and
// follows `millpond_global_replace`. Until it is configured, calls give `MILLPOND_CONFIG_ERROR`.
struct millpond_pool *millpond_global(void);

// Configures the singleton. It fails while an earlier one is open; if threads race, one wins.
millpond_status millpond_global_init(const struct millpond_config *config,
                                     struct millpond_error *error);

// Configures the singleton, and closes the old one, if any, without waiting. Callers who were waiting
// move to the new pool, and old leases stay valid. A bad config changes nothing.
millpond_status millpond_global_replace(const struct millpond_config *config,
                                        struct millpond_error *error);

// Borrows a resource, blocking for up to `acquire_timeout_ms`. After any failure `*lease` is stale,
// and so safe to release. A macro of this name also records the caller's file and line.
millpond_status millpond_acquire(struct millpond_pool *pool,
                                 struct millpond_lease *lease,
                                 struct millpond_error *error);

// What the macro `millpond_acquire` calls. `file` and `line` are as in `millpond_acquire_options`.
millpond_status millpond_acquire_at(struct millpond_pool *pool,
                                    struct millpond_lease *lease,
                                    const char *file,
                                    uint32_t line,
                                    struct millpond_error *error);

// As `millpond_acquire`, with a timeout or a priority for this call. `options` may be NULL.
millpond_status millpond_acquire_with(struct millpond_pool *pool,
                                      const struct millpond_acquire_options *options,
                                      struct millpond_lease *lease,
                                      struct millpond_error *error);

// Borrows a resource if one is ready. Otherwise it starts getting one ready, and returns
// `MILLPOND_NOT_READY`. A macro of this name also records the caller's file and line.
millpond_status millpond_try_acquire(struct millpond_pool *pool,
                                     struct millpond_lease *lease,
                                     struct millpond_error *error);

// What the macro `millpond_try_acquire` calls.
millpond_status millpond_try_acquire_at(struct millpond_pool *pool,
                                        struct millpond_lease *lease,
                                        const char *file,
                                        uint32_t line,
                                        struct millpond_error *error);

// Returns a resource to its pool, after running `is_broken` and `reset` on this thread. If they fail
// the resource retires, and the status is still `MILLPOND_OK`.
millpond_status millpond_release(struct millpond_lease *lease);

// Has a resource destroyed, and makes its idle siblings suspect.
millpond_status millpond_discard(struct millpond_lease *lease);

// Ends a lease as a scope would, so that failed work never leaves the next borrower a dirty resource.
// An unknown `ending` gives `MILLPOND_CONFIG_ERROR`, and changes nothing.
millpond_status millpond_lease_end(struct millpond_lease *lease,
                                   millpond_ending ending);

// Gives `lease->resource`, after checking that the lease is not stale. On failure `*resource` is NULL.
millpond_status millpond_lease_resource(const struct millpond_lease *lease,
                                        void **resource,
                                        struct millpond_error *error);

// Borrows without blocking. `MILLPOND_NOT_READY` means that the caller is now in the queue:
// `*request` is set, and `notify(context)` will say when to poll it. Any other status is the result,
// as from `millpond_acquire_with`, and `*request` is NULL. `options` may be NULL.
millpond_status millpond_acquire_start(struct millpond_pool *pool,
                                       const struct millpond_acquire_options *options,
                                       millpond_notify_fn notify,
                                       void *context,
                                       struct millpond_request **request,
                                       struct millpond_lease *lease,
                                       struct millpond_error *error);

// Takes a request's result, once. After `MILLPOND_NOT_READY`, which can also follow a `notify`, wait
// for the next `notify`. The timeout runs whether or not you poll.
millpond_status millpond_request_poll(struct millpond_request *request,
                                      struct millpond_lease *lease,
                                      struct millpond_error *error);

// Frees a request. One that has not given its result is cancelled, and a resource that had come for it
// goes to the next waiter. It waits for a `notify` that is running on another thread, and none follows.
// A request may outlive its pool. NULL is ignored.
void millpond_request_free(struct millpond_request *request);

// Fills `*stats`. Pass `sizeof(millpond_stats)`: fields that this library is too old for are zeroed.
millpond_status millpond_pool_stats(const struct millpond_pool *pool,
                                    struct millpond_stats *stats,
                                    size_t stats_size,
                                    struct millpond_error *error);

// Calls `visit` on this thread for each resource, oldest first. All rows are from one moment.
millpond_status millpond_pool_snapshot(const struct millpond_pool *pool,
                                       millpond_visit_fn visit,
                                       void *context,
                                       struct millpond_error *error);

// Never NULL. The effect of `setup_sql`, which may be NULL, holds for every loan. With `keep_session`
// a reset only rolls back, and `setup_sql` runs once.
struct millpond_postgres *millpond_postgres_new(const char *setup_sql,
                                                bool keep_session);

// Sessions that were opened from it are not affected. NULL is ignored.
void millpond_postgres_free(struct millpond_postgres *postgres);

// For `create`: makes the session of a connection that has just logged in and run nothing, and begins
// the conversation that readies it. `backend_pid` is the one that came with the login, and `setting`
// is called only before this returns. Free `*session`, which is NULL on failure.
millpond_status millpond_postgres_open(const struct millpond_postgres *postgres,
                                       struct millpond_call *call,
                                       int32_t backend_pid,
                                       millpond_setting_fn setting,
                                       void *context,
                                       struct millpond_session **session);

// NULL is ignored.
void millpond_session_free(struct millpond_session *session);

// For `reset`: begins the conversation that follows a loan. `in_transaction` says whether a
// transaction is open or has failed.
millpond_status millpond_session_reset(struct millpond_session *session,
                                       struct millpond_call *call,
                                       bool in_transaction);

// Gives in `*sql` the conversation's next step, to be sent as one simple query; or NULL once the
// session is ready. The session owns that text, until this is called again. `reply` is the first value
// of the first row that the last step returned, or NULL.
millpond_status millpond_session_next(struct millpond_session *session,
                                      struct millpond_call *call,
                                      const char *reply,
                                      bool in_transaction,
                                      const char **sql);

// The last step failed, so this fails `call` with the server's `message`, after advice if there is
// some. `sqlstate` and `message` may be NULL.
millpond_status millpond_session_fail(const struct millpond_session *session,
                                      struct millpond_call *call,
                                      const char *sqlstate,
                                      const char *message);

// Tells the session of the SQLSTATE with which a borrower's statement failed. NULL is ignored.
void millpond_session_note_error(struct millpond_session *session, const char *sqlstate);

// Whether no step is planned after the one that was last given. If one is, `reset` should return
// `MILLPOND_RESET_DEFERRED`. False for NULL.
bool millpond_session_is_last_step(const struct millpond_session *session);

// Whether this reset may show other connections to be useless, as after a failover. If so, `reset`
// should finish the conversation itself. False for NULL.
bool millpond_session_is_in_doubt(const struct millpond_session *session);

// For `is_broken`: whether another connection's reset has shown this one to be useless. True for NULL.
bool millpond_session_is_retired(const struct millpond_session *session);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

// These record the caller's file and line, for timeouts and leak reports to name.
#define millpond_acquire(pool, lease, error) \
    millpond_acquire_at(pool, lease, __FILE__, __LINE__, error)
#define millpond_try_acquire(pool, lease, error) \
    millpond_try_acquire_at(pool, lease, __FILE__, __LINE__, error)

#endif  /* MILLPOND_H */
