// The values that options and calls take.
#ifndef MILLPOND_VALUES_HPP
#define MILLPOND_VALUES_HPP

#include "../millpond.h"
#include "errors.hpp"

#include <chrono>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace millpond {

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
    // This is floating-point because conversions between integer durations overflow silently.
    using Millis = std::chrono::duration<double, std::milli>;

    static std::int64_t whole(double ms) {
        constexpr double largest = 9e18;
        if (std::isnan(ms)) throw ConfigError(MILLPOND_CONFIG_ERROR, "a duration must not be NaN");
        if (ms >= largest) return MILLPOND_NO_LIMIT;
        // A negative duration stays negative, so that the pool refuses it.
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

} // namespace millpond

#endif // MILLPOND_VALUES_HPP
