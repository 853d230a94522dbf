// The process-wide pool, which is the same one as C's.
#ifndef MILLPOND_SINGLETON_HPP
#define MILLPOND_SINGLETON_HPP

#include "../millpond.h"
#include "checked_calls.hpp"
#include "config.hpp"
#include "errors.hpp"
#include "pool.hpp"

#include <atomic>

namespace millpond {

namespace detail {

template <class T>
inline char type_tag;
inline std::atomic<const char *> singleton_type{nullptr};

/// The first use fixes the type, since handles and waiters follow the singleton from pool to pool.
template <class T>
void check_singleton_type() {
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
    detail::check_singleton_type<T>();
    detail::check(millpond_global_init, config.native().get());
}

/// Configures the singleton, and closes the old one without waiting. Its waiters move to the new
/// one.
template <class T>
void replace(const Config<T> &config) {
    detail::check_singleton_type<T>();
    detail::check(millpond_global_replace, config.native().get());
}

/// The singleton. The result may be kept: it follows `replace`.
template <class T>
PoolRef<T> global() {
    detail::check_singleton_type<T>();
    return PoolRef<T>(millpond_global());
}

} // namespace millpond

#endif // MILLPOND_SINGLETON_HPP
