// What a pool reports: its stats, snapshots and events.
#ifndef MILLPOND_REPORTS_HPP
#define MILLPOND_REPORTS_HPP

#include "../millpond.h"
#include "errors.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace millpond {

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

} // namespace millpond

#endif // MILLPOND_REPORTS_HPP
