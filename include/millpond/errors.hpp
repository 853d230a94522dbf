// The exceptions that a pool throws.
#ifndef MILLPOND_ERRORS_HPP
#define MILLPOND_ERRORS_HPP

#include "../millpond.h"

#include <exception>
#include <stdexcept>
#include <utility>

namespace millpond {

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

/// For `create` to throw around an exception that trying again will not mend, such as a wrong
/// password. The breaker opens at once, retries are few, and callers get `cause` as their cause.
class PermanentError : public std::exception {
public:
    explicit PermanentError(std::exception_ptr cause) noexcept { cause_ = std::move(cause); }

    const char *what() const noexcept override { return "a permanent failure"; }

    std::exception_ptr cause() const noexcept { return cause_; }

private:
    std::exception_ptr cause_;
};

namespace detail {

/// A hook's exception passes through the C library as a payload, with this function to free it.
/// The function's address is what marks a payload as an exception, so even libraries that hide
/// their symbols must share it.
[[gnu::visibility("default")]] inline void free_exception(void *payload) {
    delete static_cast<std::exception_ptr *>(payload);
}

/// Null for a payload of another type, which a hook that was set through the C API may give.
inline std::exception_ptr exception_in(void *payload, millpond_free_fn type) noexcept {
    return type == free_exception ? *static_cast<std::exception_ptr *>(payload) : nullptr;
}

} // namespace detail

} // namespace millpond

#endif // MILLPOND_ERRORS_HPP
