// millpond for C++17: a header-only face on millpond.h.
//
//     millpond::Pool<Connection> pool([] { return Connection("db.internal"); });
//     pool.with([](Connection &connection) { connection.query("select 1"); });
//
// Any thread may use a pool. Hooks run side by side, on several threads, and may throw: that is the
// hook's failure, and callers get the exception as their error's cause.
#ifndef MILLPOND_HPP
#define MILLPOND_HPP

#include "millpond.h"

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

namespace millpond {

// ---- Errors

/// A failed call. Where there is a cause, `std::rethrow_if_nested` finds it too.
class PoolError : public std::runtime_error {
public:
    PoolError(millpond_status status, const char *message, std::exception_ptr cause = nullptr)
        : std::runtime_error(message), status_(status), cause_(std::move(cause)) {}

    millpond_status status() const noexcept { return status_; }

    /// What the hook that is to blame threw, or null. Other callers may share the object.
    std::exception_ptr cause() const noexcept { return cause_; }

private:
    millpond_status status_;
    std::exception_ptr cause_;
};

/// Nothing became free before the deadline.
struct AcquireTimeoutError : PoolError {
    using PoolError::PoolError;
};
/// `max_waiters` callers were already waiting.
struct QueueFullError : PoolError {
    using PoolError::PoolError;
};
/// Creates keep failing, and the breaker is open.
struct UnavailableError : PoolError {
    using PoolError::PoolError;
};
/// The pool was closed.
struct PoolClosedError : PoolError {
    using PoolError::PoolError;
};
/// The lease has ended, was moved from, or was inherited through a fork.
struct StaleLeaseError : PoolError {
    using PoolError::PoolError;
};
/// A bad option, or misuse.
struct ConfigError : PoolError {
    using PoolError::PoolError;
};

namespace detail {

/// Its address marks a payload as an exception, so libraries that hide their symbols must share it.
[[gnu::visibility("default")]] inline void free_exception(void *payload) {
    delete static_cast<std::exception_ptr *>(payload);
}

/// Null for a payload of another type, which a hook that was set through the C API may give.
inline std::exception_ptr exception_in(void *payload, millpond_free_fn type) noexcept {
    return type == free_exception ? *static_cast<std::exception_ptr *>(payload) : nullptr;
}

} // namespace detail

// ---- Values

struct NoLimit {};
/// As a count or a duration: no limit, or never.
inline constexpr NoLimit no_limit{};

/// A whole number, or `no_limit`.
struct Count {
    template <class N, std::enable_if_t<std::is_integral_v<N> && !std::is_same_v<N, bool>, int> = 0>
    constexpr Count(N count) noexcept : value(static_cast<std::int64_t>(count)) {}
    constexpr Count(NoLimit) noexcept : value(MILLPOND_NO_LIMIT) {}

    std::int64_t value;
};

/// Any `std::chrono::duration`, rounded up to a millisecond; or `no_limit`.
struct Duration {
    template <class Rep, class Period>
    Duration(std::chrono::duration<Rep, Period> duration) : ms(whole(Millis(duration).count())) {}
    constexpr Duration(NoLimit) noexcept : ms(MILLPOND_NO_LIMIT) {}

    std::int64_t ms;

private:
    // Floating, since a duration's own conversions overflow silently at `max()`.
    using Millis = std::chrono::duration<double, std::milli>;

    static std::int64_t whole(double ms) {
        constexpr double largest = 9e18;
        if (std::isnan(ms)) throw ConfigError(MILLPOND_CONFIG_ERROR, "a duration must not be NaN");
        if (ms >= largest) return MILLPOND_NO_LIMIT;
        // A negative one stays negative, for the pool to refuse.
        if (ms < 0) return static_cast<std::int64_t>(std::floor(std::fmax(ms, -largest)));
        const auto below = static_cast<std::int64_t>(ms);
        return static_cast<double>(below) < ms ? below + 1 : below;
    }
};

/// The options of one call: `2s`, `{2s, 1}` or `Acquire().with_priority(1)`.
struct Acquire {
    Acquire() = default;
    template <class Timeout, std::enable_if_t<std::is_convertible_v<Timeout, Duration>, int> = 0>
    Acquire(Timeout timeout, std::int32_t rank = 0)
        : timeout_ms(Duration(timeout).ms), priority(rank) {}

    /// Higher priorities are served first.
    [[nodiscard]] Acquire with_priority(std::int32_t rank) const noexcept {
        Acquire options = *this;
        options.priority = rank;
        return options;
    }

    std::int64_t timeout_ms = MILLPOND_DEFAULT_TIMEOUT;
    std::int32_t priority = 0;
};

/// Where a loan is made, for timeouts and leak reports to name. `file` must outlive the pool.
struct Site {
    static constexpr Site here(const char *file = __builtin_FILE(),
                               std::uint32_t line = __builtin_LINE()) noexcept {
        return {file, line};
    }

    const char *file;
    std::uint32_t line;
};

enum class IdleOrder : millpond_idle_order {
    recent = MILLPOND_IDLE_RECENT,
    fifo = MILLPOND_IDLE_FIFO,
};

/// How far a reset in two steps has got.
enum class Reset : millpond_status {
    /// The resource is clean.
    done = MILLPOND_OK,
    /// A request has been sent, and its reply has yet to be read.
    pending = MILLPOND_RESET_PENDING,
    /// The rest must be done at once, on a thread of the pool's.
    deferred = MILLPOND_RESET_DEFERRED,
};

using Stats = millpond_stats;

/// One row of a snapshot; see `millpond_resource_info`.
struct ResourceInfo {
    using Millis = std::chrono::duration<double, std::milli>;

    std::uint64_t id;
    millpond_state state;
    std::string state_name;
    Millis age;
    std::optional<Millis> last_use;
    std::uint64_t uses;
    std::optional<Millis> held_for;
    std::string site;
};

struct CloseReport {
    /// Resources still lent, or still in a hook. Each is destroyed when that ends.
    std::size_t outstanding;
};

/// Its text lasts only until `on_event` returns.
struct Event : millpond_event {
    /// What the failed hook threw, or null.
    std::exception_ptr exception() const noexcept {
        return detail::exception_in(payload, free_payload);
    }
};

/// One run of a hook, which any hook may take as a last parameter.
class Call {
public:
    explicit Call(const millpond_call *call) noexcept : call_(call) {}

    /// The time left before the hook counts as stuck, if there is a limit. Pass it on to your I/O.
    std::optional<std::chrono::milliseconds> remaining() const noexcept {
        const std::int64_t ms = millpond_call_remaining_ms(call_);
        if (ms == MILLPOND_NO_LIMIT) return std::nullopt;
        return std::chrono::milliseconds(ms);
    }

private:
    const millpond_call *call_;
};

// ---- The boundary: exceptions become statuses going in, and exceptions again coming out

namespace detail {

inline millpond_status fail(millpond_call *call, const char *text) noexcept {
    auto *payload = new (std::nothrow) std::exception_ptr(std::current_exception());
    if (payload == nullptr) return millpond_call_fail(call, text);
    return millpond_call_fail_with(call, text, payload, free_exception);
}

template <class Hook>
millpond_status guard(millpond_call *call, Hook &&hook) noexcept {
    try {
        return hook() ? MILLPOND_OK : millpond_call_fail(call, "it rejected the resource");
    } catch (const std::exception &error) {
        return fail(call, error.what());
    } catch (...) {
        return fail(call, "it threw something that is not a std::exception");
    }
}

template <class E>
[[noreturn]] void raise_as(const millpond_error &error, const std::exception_ptr &cause) {
    if (!cause) throw E(error.status, error.message);
    try {
        std::rethrow_exception(cause);
    } catch (...) {
        std::throw_with_nested(E(error.status, error.message, cause));
    }
}

[[noreturn]] inline void raise(const millpond_error &error, const std::exception_ptr &cause = {}) {
    switch (error.status) {
    case MILLPOND_ACQUIRE_TIMEOUT:
        raise_as<AcquireTimeoutError>(error, cause);
    case MILLPOND_QUEUE_FULL:
        raise_as<QueueFullError>(error, cause);
    case MILLPOND_UNAVAILABLE:
        raise_as<UnavailableError>(error, cause);
    case MILLPOND_POOL_CLOSED:
        raise_as<PoolClosedError>(error, cause);
    case MILLPOND_STALE_LEASE:
        raise_as<StaleLeaseError>(error, cause);
    case MILLPOND_CONFIG_ERROR:
    case MILLPOND_NULL_ARGUMENT:
        raise_as<ConfigError>(error, cause);
    default:
        raise_as<PoolError>(error, cause);
    }
}

/// Calls a C function whose last parameter is its error.
template <class Function, class... Args>
void check(Function function, Args... args) {
    millpond_error error;
    if (function(args..., &error) != MILLPOND_OK) raise(error);
}

/// The same for one that takes the options of a call, and so can have a cause.
template <class Function, class... Args>
void check_waiting(Function function, millpond_pool *pool, Acquire how, Site site, Args... args) {
    std::exception_ptr cause;
    const auto keep = [](void *context, void *payload, millpond_free_fn type) {
        *static_cast<std::exception_ptr *>(context) = exception_in(payload, type);
    };
    const millpond_acquire_options options = {
        sizeof options, how.timeout_ms, how.priority, site.line, site.file, keep, &cause};
    millpond_error error;
    if (function(pool, &options, args..., &error) != MILLPOND_OK) raise(error, cause);
}

/// Whether the exception in flight, or one nested in it, says that work was cut short.
inline bool is_interruption() noexcept {
    try {
        throw;
    } catch (const std::exception &error) {
        if (dynamic_cast<const AcquireTimeoutError *>(&error) != nullptr) return true;
        if (const auto *system = dynamic_cast<const std::system_error *>(&error)) {
            for (const auto code : {std::errc::timed_out, std::errc::operation_canceled,
                                    std::errc::operation_would_block, std::errc::interrupted}) {
                if (system->code() == code) return true;
            }
        }
        const auto *outer = dynamic_cast<const std::nested_exception *>(&error);
        if (outer == nullptr || !outer->nested_ptr()) return false;
        try {
            outer->rethrow_nested();
        } catch (...) {
            return is_interruption();
        }
    } catch (...) {
        return true;
    }
}

template <class Hook, class... Args>
decltype(auto) invoke(Hook &hook, const Call &call, Args &...args) {
    if constexpr (std::is_invocable_v<Hook &, Args &...>) {
        return std::invoke(hook, args...);
    } else {
        return std::invoke(hook, args..., call);
    }
}

/// What `Create` returns. It is a substitution failure if that is no `create` hook.
template <class Create>
using Made = std::decay_t<
    typename std::conditional_t<std::is_invocable_v<Create &>, std::invoke_result<Create &>,
                                std::invoke_result<Create &, const Call &>>::type>;

template <class T>
struct Unboxed {
    using type = T;
};
template <class T>
struct Unboxed<std::unique_ptr<T>> {
    using type = T;
};

/// A pool's `user`.
template <class T>
struct Hooks {
    using Check = std::function<bool(T &, const Call &)>;

    std::function<T *(const Call &)> create;
    Check destroy, validate, reset, is_broken, abort;
    std::function<void(const Event &)> on_event;
    using Step = std::function<Reset(T &, const Call &)>;
    Step start_reset, finish_reset;

    static Hooks &of(void *user) noexcept { return *static_cast<Hooks *>(user); }

    static millpond_status make(void *user, millpond_call *call, void **resource) noexcept {
        return guard(call, [&] {
            *resource = of(user).create(Call(call));
            if (*resource == nullptr) throw std::runtime_error("create returned a null pointer");
            return true;
        });
    }

    template <Check Hooks::*hook>
    static millpond_status run(void *user, millpond_call *call, void *resource) noexcept {
        return guard(call,
                     [&] { return (of(user).*hook)(*static_cast<T *>(resource), Call(call)); });
    }

    template <Step Hooks::*hook>
    static millpond_status advance(void *user, millpond_call *call, void *resource) noexcept {
        Reset progress = Reset::done;
        const millpond_status status = guard(call, [&] {
            progress = (of(user).*hook)(*static_cast<T *>(resource), Call(call));
            return true;
        });
        return status == MILLPOND_OK ? static_cast<millpond_status>(progress) : status;
    }

    static void unmake(void *user, millpond_call *call, void *resource) noexcept {
        if (of(user).destroy) run<&Hooks::destroy>(user, call, resource);
        guard(call, [&] {
            delete static_cast<T *>(resource);
            return true;
        });
    }

    static bool inspect(void *user, millpond_call *call, void *resource) noexcept {
        bool broken = true;
        guard(call, [&] {
            broken = of(user).is_broken(*static_cast<T *>(resource), Call(call));
            return true;
        });
        return broken;
    }

    static void unblock(void *user, millpond_call *call, void *resource) noexcept {
        run<&Hooks::abort>(user, call, resource);
    }

    static void tell(void *user, const millpond_event *event) noexcept {
        // A listener's exception has nobody to go to, and the pool's work must go on.
        guard(nullptr, [&] {
            of(user).on_event(Event{*event});
            return true;
        });
    }

    static void finalize(void *user) noexcept { delete &of(user); }
};

} // namespace detail

// ---- Config

/// Hooks and options, from which any number of pools can be made. Those pools share the hooks. A
/// bad value is a `ConfigError` when a pool is made. millpond.h gives each default.
template <class T>
class Config {
public:
    /// `create` returns a `T`, which need not be movable, or a `std::unique_ptr<T>`.
    template <class Create, class = detail::Made<Create>>
    explicit Config(Create create) {
        hooks_.create = [hook = std::make_shared<Create>(std::move(create))](const Call &call) {
            if constexpr (std::is_convertible_v<detail::Made<Create>, std::unique_ptr<T>>) {
                return std::unique_ptr<T>(detail::invoke(*hook, call)).release();
            } else {
                return new T(detail::invoke(*hook, call));
            }
        };
    }

    /// Runs on a retiring resource, before its destructor.
    template <class Hook>
    Config &destroy(Hook hook) {
        return set(hooks_.destroy, action(std::move(hook)));
    }
    /// Checks a resource that is suspect or has been unused for a while. It fails by throwing, or
    /// by returning false.
    template <class Hook>
    Config &validate(Hook hook) {
        return set(hooks_.validate, std::move(hook));
    }
    /// Cleans a resource on each return, on the releasing thread. It fails as `validate` does.
    template <class Hook>
    Config &reset(Hook hook) {
        hooks_.start_reset = hooks_.finish_reset = nullptr;
        return set(hooks_.reset, std::move(hook));
    }
    /// In place of `reset`, a reset that the releaser does not wait for. Both hooks return a
    /// `Reset`, and fail by throwing. `start` sends a request, on the releasing thread. `finish`
    /// reads the reply, mostly on the next borrower's. It must wait no longer than
    /// `Call::remaining`, which may be zero, and then returns `pending` if the reply has yet to
    /// come.
    template <class Start, class Finish>
    Config &reset_in_two_steps(Start start, Finish finish) {
        hooks_.reset = nullptr;
        hooks_.start_reset = step(std::move(start));
        hooks_.finish_reset = step(std::move(finish));
        return *this;
    }
    /// Spots a dead resource on each loan and return, on the caller's thread. It must not block.
    template <class Hook>
    Config &is_broken(Hook hook) {
        static_assert(std::is_same_v<Result<Hook>, bool>, "is_broken must return bool");
        return set(hooks_.is_broken, std::move(hook));
    }
    /// Unblocks a `validate` or `reset` that is past its timeout, and is still using the resource.
    template <class Hook>
    Config &abort(Hook hook) {
        return set(hooks_.abort, action(std::move(hook)));
    }
    /// Listens to the pool. Without it, failures and leaks go to stderr. What it throws is dropped.
    template <class Listener>
    Config &on_event(Listener listener) {
        auto shared = std::make_shared<Listener>(std::move(listener));
        hooks_.on_event = [shared](const Event &event) { (*shared)(event); };
        return *this;
    }

    Config &name(std::string name) {
        if (name.find('\0') != std::string::npos) {
            throw ConfigError(MILLPOND_CONFIG_ERROR, "name must not contain a NUL byte");
        }
        name_ = std::move(name);
        return *this;
    }
    Config &idle_order(IdleOrder order) {
        idle_order_ = order;
        return *this;
    }

    Config &min_size(Count count) { return set(millpond_config_set_min_size, count); }
    Config &max_size(Count count) { return set(millpond_config_set_max_size, count); }
    Config &max_idle(Count count) { return set(millpond_config_set_max_idle, count); }
    Config &max_waiters(Count count) { return set(millpond_config_set_max_waiters, count); }
    Config &max_uses(Count count) { return set(millpond_config_set_max_uses, count); }
    Config &max_creating(Count count) { return set(millpond_config_set_max_creating, count); }
    Config &max_stuck(Count count) { return set(millpond_config_set_max_stuck, count); }
    Config &breaker_threshold(Count n) { return set(millpond_config_set_breaker_threshold, n); }

    Config &acquire_timeout(Duration d) {
        return set(millpond_config_set_acquire_timeout_ms, d.ms);
    }
    Config &idle_timeout(Duration d) { return set(millpond_config_set_idle_timeout_ms, d.ms); }
    Config &max_lifetime(Duration d) { return set(millpond_config_set_max_lifetime_ms, d.ms); }
    Config &validate_after(Duration d) { return set(millpond_config_set_validate_after_ms, d.ms); }
    Config &validate_every(Duration d) { return set(millpond_config_set_validate_every_ms, d.ms); }
    Config &create_timeout(Duration d) { return set(millpond_config_set_create_timeout_ms, d.ms); }
    Config &hook_timeout(Duration d) { return set(millpond_config_set_hook_timeout_ms, d.ms); }
    Config &warn_leak_after(Duration d) {
        return set(millpond_config_set_warn_leak_after_ms, d.ms);
    }

    /// The same config for the C API, whose resources are pointers to `T`.
    auto native() const {
        std::unique_ptr<millpond_config, void (*)(millpond_config *)> owner(
            millpond_config_new(Hooks::make, Hooks::unmake, new Hooks(hooks_)),
            millpond_config_free);
        millpond_config *config = owner.get();
        millpond_config_set_finalizer(config, Hooks::finalize);
        if (hooks_.validate) millpond_config_set_validate(config, run<&Hooks::validate>);
        if (hooks_.reset) millpond_config_set_reset(config, run<&Hooks::reset>);
        if (hooks_.start_reset) {
            millpond_config_set_reset(config, Hooks::template advance<&Hooks::start_reset>);
            millpond_config_set_finish_reset(config, Hooks::template advance<&Hooks::finish_reset>);
        }
        if (hooks_.is_broken) millpond_config_set_is_broken(config, Hooks::inspect);
        if (hooks_.abort) millpond_config_set_abort(config, Hooks::unblock);
        if (hooks_.on_event) millpond_config_set_on_event(config, Hooks::tell);
        if (name_) millpond_config_set_name(config, name_->c_str());
        if (idle_order_) millpond_config_set_idle_order(config, millpond_idle_order(*idle_order_));
        for (const auto &[setter, value] : numbers_) setter(config, value);
        return owner;
    }

private:
    using Hooks = detail::Hooks<T>;
    using Setter = millpond_status (*)(millpond_config *, std::int64_t);
    template <class Hook>
    using Result =
        decltype(detail::invoke(std::declval<Hook &>(), Call(nullptr), std::declval<T &>()));

    template <typename Hooks::Check Hooks::*hook>
    static constexpr millpond_check_fn run = Hooks::template run<hook>;

    /// Drops the result of a hook whose result means nothing.
    template <class Hook>
    static auto action(Hook hook) {
        return [inner = std::move(hook)](T &resource, const Call &call) mutable {
            static_cast<void>(detail::invoke(inner, call, resource));
        };
    }

    template <class Hook>
    static typename Hooks::Step step(Hook hook) {
        static_assert(std::is_same_v<Result<Hook>, Reset>, "both steps must return a Reset");
        return [shared = std::make_shared<Hook>(std::move(hook))](T &resource, const Call &call) {
            return detail::invoke(*shared, call, resource);
        };
    }

    template <class Hook>
    Config &set(typename Hooks::Check &place, Hook hook) {
        // An int would be ambiguous: to many C libraries 0 is success.
        static_assert(std::is_void_v<Result<Hook>> || std::is_same_v<Result<Hook>, bool>,
                      "validate and reset must return void or bool");
        place = [shared = std::make_shared<Hook>(std::move(hook))](T &resource, const Call &call) {
            if constexpr (std::is_void_v<Result<Hook>>) {
                detail::invoke(*shared, call, resource);
                return true;
            } else {
                return detail::invoke(*shared, call, resource);
            }
        };
        return *this;
    }

    Config &set(Setter setter, Count count) {
        numbers_.emplace_back(setter, count.value);
        return *this;
    }

    Hooks hooks_;
    std::optional<std::string> name_;
    std::optional<IdleOrder> idle_order_;
    std::vector<std::pair<Setter, std::int64_t>> numbers_;
};

template <class Create>
Config(Create) -> Config<typename detail::Unboxed<detail::Made<Create>>::type>;

// ---- Lease

/// The sole right to one resource. Its destructor releases the resource, or discards it if an
/// exception is unwinding. It may outlive its pool, and move between threads.
template <class T>
class [[nodiscard]] Lease {
public:
    /// Holds nothing.
    Lease() noexcept : lease_{} {}
    /// Takes over a lease from the C API, say from `millpond_request_poll`.
    explicit Lease(const millpond_lease &lease) noexcept : lease_(lease) {}

    Lease(Lease &&other) noexcept : lease_(std::exchange(other.lease_, {})) {}
    Lease &operator=(Lease &&other) noexcept {
        const millpond_lease taken = std::exchange(other.lease_, {});
        end();
        lease_ = taken;
        unwinding_ = 0;
        return *this;
    }
    Lease(const Lease &) = delete;
    Lease &operator=(const Lease &) = delete;

    ~Lease() { end(); }

    /// Throws `StaleLeaseError` unless the lease is current.
    T &resource() const {
        void *resource;
        detail::check(millpond_lease_resource, &lease_, &resource);
        return *static_cast<T *>(resource);
    }
    T &operator*() const { return resource(); }
    T *operator->() const { return std::addressof(resource()); }

    /// Whether the lease is current.
    explicit operator bool() const noexcept {
        void *resource;
        return millpond_lease_resource(&lease_, &resource, nullptr) == MILLPOND_OK;
    }

    /// Returns the resource, after its `is_broken` and `reset`. False if the lease was stale.
    bool release() noexcept { return millpond_release(&lease_) == MILLPOND_OK; }
    /// Has the resource destroyed, and makes its idle siblings suspect. False if the lease was
    /// stale.
    bool discard() noexcept { return millpond_discard(&lease_) == MILLPOND_OK; }

private:
    template <class>
    friend class PoolRef;

    Lease(millpond_pool *pool, Acquire options, Site site)
        : unwinding_(std::uncaught_exceptions()) {
        detail::check_waiting(millpond_acquire_with, pool, options, site, &lease_);
    }

    void end() noexcept {
        if (lease_.resource == nullptr) return;
        if (std::uncaught_exceptions() <= unwinding_) {
            millpond_release(&lease_);
        } else {
            millpond_lease_end(&lease_, MILLPOND_END_INTERRUPTED);
        }
    }

    millpond_lease lease_;
    /// Exceptions that were already in flight. A move forgets them, since it may change thread.
    int unwinding_ = 0;
};

// ---- Pool

/// A pool's operations, through a handle that is not owned: the singleton's, or a `Pool`'s.
template <class T>
class PoolRef {
public:
    /// The pool's resources must be pointers to `T`.
    explicit PoolRef(millpond_pool *pool) noexcept : pool_(pool) {}

    /// Borrows a resource, blocking for up to the call's timeout or `acquire_timeout`.
    Lease<T> acquire(Acquire options = {}, Site site = Site::here()) const {
        return Lease<T>(pool_, options, site);
    }

    /// Borrows a resource if one is ready. Otherwise starts getting one ready, and gives nothing.
    [[nodiscard]] std::optional<Lease<T>> try_acquire(Site site = Site::here()) const {
        std::optional<Lease<T>> lease(std::in_place);
        lease->unwinding_ = std::uncaught_exceptions();
        millpond_error error;
        if (millpond_try_acquire_at(pool_, &lease->lease_, site.file, site.line, &error) !=
            MILLPOND_OK) {
            if (error.status != MILLPOND_NOT_READY) detail::raise(error);
            lease.reset();
        }
        return lease;
    }

    /// Runs `body(T &)` and returns its result, by value. The next borrower never gets the resource
    /// dirty: after an exception it is reset and made suspect if there is a `reset`, else
    /// discarded. It is always discarded after a timeout or cancellation (`AcquireTimeoutError`, or
    /// a `std::system_error` that says so), or after anything that is not a `std::exception`.
    template <class Body>
    auto with(Body &&body, Acquire options = {}, Site site = Site::here()) const {
        struct Scope {
            millpond_lease lease;
            millpond_ending ending;
            ~Scope() {
                if (ending == MILLPOND_END_CLEAN) {
                    millpond_release(&lease);
                } else {
                    millpond_lease_end(&lease, ending);
                }
            }
        } scope;
        scope.ending = MILLPOND_END_CLEAN;
        detail::check_waiting(millpond_acquire_with, pool_, options, site, &scope.lease);
        try {
            return std::invoke(std::forward<Body>(body), *static_cast<T *>(scope.lease.resource));
        } catch (const std::exception &) {
            scope.ending =
                detail::is_interruption() ? MILLPOND_END_INTERRUPTED : MILLPOND_END_ERROR;
            throw;
        } catch (...) {
            scope.ending = MILLPOND_END_INTERRUPTED;
            throw;
        }
    }

    /// Waits for `min_size` resources, and at least one, so that a bad address fails at start-up.
    void open(Acquire options = {}) const {
        detail::check_waiting(millpond_pool_open, pool_, options, Site{});
    }

    Stats stats() const {
        Stats stats;
        detail::check(millpond_pool_stats, pool_, &stats, sizeof stats);
        return stats;
    }

    /// One row for each resource, oldest first.
    std::vector<ResourceInfo> snapshot() const {
        struct Rows {
            std::vector<ResourceInfo> all;
            std::exception_ptr failure;
        } rows;
        const auto add = [](void *context, const millpond_resource_info *row) noexcept {
            using Millis = ResourceInfo::Millis;
            const auto known = [](double ms) {
                return ms < 0 ? std::nullopt : std::optional<Millis>(ms);
            };
            try {
                static_cast<Rows *>(context)->all.push_back(
                    {row->id, row->state, row->state_name, Millis(row->age_ms),
                     known(row->last_use_ms), row->uses, known(row->held_for_ms),
                     row->site != nullptr ? row->site : ""});
            } catch (...) {
                static_cast<Rows *>(context)->failure = std::current_exception();
            }
        };
        detail::check(millpond_pool_snapshot, pool_, add, &rows);
        if (rows.failure) std::rethrow_exception(rows.failure);
        return std::move(rows.all);
    }

    /// Changes `max_size`. A pool that is now too big shrinks as loans return.
    void resize(Count max_size) const {
        detail::check(millpond_pool_resize, pool_, max_size.value);
    }
    void resize(Count min_size, Count max_size) const {
        detail::check(millpond_pool_resize_between, pool_, min_size.value, max_size.value);
    }

    /// Replaces every resource, the lent ones when they return: for a failover or new credentials.
    void retire_all() const { detail::check(millpond_pool_retire_all, pool_); }

    /// Fails the waiters, destroys the idle resources, and waits for the rest, by default for up to
    /// 30 s. Once nothing is outstanding, no hook has a resource or is making one.
    CloseReport close(std::optional<Duration> timeout = std::nullopt) const {
        CloseReport report{};
        const std::int64_t ms = timeout ? timeout->ms : MILLPOND_DEFAULT_TIMEOUT;
        detail::check(millpond_pool_close, pool_, ms, &report.outstanding);
        return report;
    }

    /// For the C API.
    millpond_pool *native_handle() const noexcept { return pool_; }

private:
    template <class>
    friend class Pool;

    millpond_pool *pool_;
};

/// A pool of `T`, which starts nothing until it is used. Its destructor closes it, and gives the
/// running hooks half a second. Slower hooks and leases outlive it, and keep the hooks' captures
/// alive; so capture by value, or `close()` before anything that a hook refers to goes.
template <class T>
class Pool : public PoolRef<T> {
public:
    explicit Pool(const Config<T> &config) : PoolRef<T>(nullptr) {
        detail::check(millpond_pool_new, config.native().get(), &this->pool_);
    }

    /// With the default options.
    template <class Create, class = detail::Made<Create>>
    explicit Pool(Create create) : Pool(Config<T>(std::move(create))) {}
    template <class Create, class Destroy>
    Pool(Create create, Destroy destroy)
        : Pool(Config<T>(std::move(create)).destroy(std::move(destroy))) {}

    Pool(Pool &&other) noexcept : PoolRef<T>(std::exchange(other.pool_, nullptr)) {}
    Pool &operator=(Pool &&other) noexcept {
        Pool taken(std::move(other));
        std::swap(this->pool_, taken.pool_);
        return *this;
    }
    Pool(const Pool &) = delete;
    Pool &operator=(const Pool &) = delete;

    ~Pool() { millpond_pool_free_within(this->pool_, patience_ms, nullptr); }

private:
    /// A destructor cannot tell the end of `main` from any other scope. This is enough for a
    /// healthy server to answer, and too little for a dead one to hold up an exit.
    static constexpr std::int64_t patience_ms = 500;
};

template <class T>
Pool(Config<T>) -> Pool<T>;
template <class Create, class... Destroy>
Pool(Create, Destroy...) -> Pool<typename detail::Unboxed<detail::Made<Create>>::type>;

// ---- The singleton, which is the same one as C's

namespace detail {

template <class T>
inline char type_tag;
inline std::atomic<const char *> singleton_type{nullptr};

/// The first use fixes the type, since handles and waiters follow the singleton from pool to pool.
template <class T>
void claim_singleton() {
    const char *type = singleton_type.load(std::memory_order_relaxed);
    if (type == nullptr && singleton_type.compare_exchange_strong(type, &type_tag<T>)) return;
    if (type == &type_tag<T>) return;
    throw ConfigError(MILLPOND_CONFIG_ERROR,
                      "the singleton holds another type; use a millpond::Pool for this one");
}

} // namespace detail

/// Configures the singleton. It throws while an earlier one is open; if threads race, one wins.
template <class T>
void configure(const Config<T> &config) {
    detail::claim_singleton<T>();
    detail::check(millpond_global_init, config.native().get());
}

/// Configures the singleton, and closes the old one without waiting. Its waiters move to the new
/// one.
template <class T>
void replace(const Config<T> &config) {
    detail::claim_singleton<T>();
    detail::check(millpond_global_replace, config.native().get());
}

/// The singleton. The result may be kept: it follows `replace`.
template <class T>
PoolRef<T> global() {
    detail::claim_singleton<T>();
    return PoolRef<T>(millpond_global());
}

} // namespace millpond

#endif // MILLPOND_HPP
