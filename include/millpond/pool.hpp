// A pool, and its operations.
#ifndef MILLPOND_POOL_HPP
#define MILLPOND_POOL_HPP

#include "../millpond.h"
#include "checked_calls.hpp"
#include "config.hpp"
#include "errors.hpp"
#include "hooks.hpp"
#include "lease.hpp"
#include "observer.hpp"
#include "reports.hpp"
#include "values.hpp"

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace millpond {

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
    /// dirty: after an exception it is destroyed, unless `keep_on` accepts that exception.
    template <class Body>
    auto with(Body &&body, Acquire options = {}, Site site = Site::here()) const {
        // Once the handler below has ended the lease, this finds it stale.
        struct Scope {
            millpond_lease lease;
            ~Scope() { millpond_release(&lease); }
        } scope;
        detail::check_waiting(millpond_acquire_with, pool_, options, site, &scope.lease);
        try {
            return std::invoke(std::forward<Body>(body), *static_cast<T *>(scope.lease.resource));
        } catch (...) {
            // A thread that is cancelled unwinds with no C++ exception.
            millpond_lease_end(&scope.lease, std::current_exception() ? MILLPOND_END_FAILED
                                                                      : MILLPOND_END_INTERRUPTED);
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

    /// Tells `observer` of every event, and of each loan that is asked for from now on, until the
    /// result is stopped. While a pool has an observer, every loan takes the pool's lock.
    Observation observe(Observer observer) const {
        return detail::observe(pool_, std::move(observer));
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
    template <class Create, class = detail::CreateResult<Create>>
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

    ~Pool() { millpond_pool_free_within(this->pool_, hook_wait_ms, nullptr); }

private:
    /// The destructor may be running at the end of `main`. This wait is long enough for a healthy
    /// server to answer, and short enough that a dead one does not hold up the exit.
    static constexpr std::int64_t hook_wait_ms = 500;
};

template <class T>
Pool(Config<T>) -> Pool<T>;
template <class Create, class... Destroy>
Pool(Create, Destroy...) -> Pool<typename detail::ResourceType<detail::CreateResult<Create>>::type>;

} // namespace millpond

#endif // MILLPOND_POOL_HPP
