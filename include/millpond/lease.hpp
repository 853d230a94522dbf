// One loan of a resource.
#ifndef MILLPOND_LEASE_HPP
#define MILLPOND_LEASE_HPP

#include "../millpond.h"
#include "checked_calls.hpp"
#include "values.hpp"

#include <exception>
#include <memory>
#include <utility>

namespace millpond {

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
    /// How many exceptions were already in flight when the loan began. A move resets this to 0,
    /// since the lease may be going to another thread.
    int unwinding_ = 0;
};

} // namespace millpond

#endif // MILLPOND_LEASE_HPP
