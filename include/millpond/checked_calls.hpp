// Calls to the C library that throw if they fail.
#ifndef MILLPOND_CHECKED_CALLS_HPP
#define MILLPOND_CHECKED_CALLS_HPP

#include "../millpond.h"
#include "errors.hpp"
#include "values.hpp"

#include <exception>

namespace millpond::detail {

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

/// The same for a function that takes the options of a call. If a hook is to blame for its failure,
/// that hook's exception becomes the cause.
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

} // namespace millpond::detail

#endif // MILLPOND_CHECKED_CALLS_HPP
