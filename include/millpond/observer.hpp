// Observers, which are told of a pool's loans and events.
#ifndef MILLPOND_OBSERVER_HPP
#define MILLPOND_OBSERVER_HPP

#include "../millpond.h"
#include "checked_calls.hpp"
#include "reports.hpp"

#include <chrono>
#include <functional>
#include <memory>
#include <utility>

namespace millpond {

/// Watches a pool, for metrics and tracing. Set at least one callback. They run side by side on
/// several threads, and what they throw is dropped.
struct Observer {
    using Millis = std::chrono::duration<double, std::milli>;

    /// A caller has got its resource, after this long. It runs on the caller's thread.
    std::function<void(Millis waited)> on_acquire = nullptr;
    /// A loan has ended in any way, after this long. It runs on the thread that ended the loan.
    std::function<void(Millis held)> on_release = nullptr;
    /// Gets every event. Unlike `Config::on_event`, it leaves the warnings on stderr on.
    std::function<void(const Event &)> on_event = nullptr;
};

/// The means to stop one observer. Destroying this leaves the observer running.
class Observation {
public:
    /// Refers to no observer.
    Observation() noexcept = default;
    /// Takes over a handle from the C API.
    explicit Observation(millpond_observation *handle) noexcept : handle_(handle) {}

    /// Stops the observer. It does not wait for callbacks that other threads have begun; the
    /// observer, and what it captured by value, is destroyed after the last of them.
    void stop() const noexcept { millpond_observation_stop(handle_.get()); }

private:
    struct Free {
        void operator()(millpond_observation *handle) const { millpond_observation_free(handle); }
    };

    std::unique_ptr<millpond_observation, Free> handle_;
};

namespace detail {

/// Calls the member `callback` of the `Observer` that `context` points to.
template <class Callback, class Argument>
void call_observer(void *context, Callback Observer::*callback, const Argument &argument) noexcept {
    try {
        (static_cast<Observer *>(context)->*callback)(argument);
    } catch (...) {
        // No caller could be given the exception, and the pool must go on.
    }
}

inline Observation observe(millpond_pool *pool, Observer observer) {
    millpond_observer native{};
    native.struct_size = sizeof native;
    if (observer.on_acquire) {
        native.on_acquire = [](void *context, double ms) {
            call_observer(context, &Observer::on_acquire, Observer::Millis(ms));
        };
    }
    if (observer.on_release) {
        native.on_release = [](void *context, double ms) {
            call_observer(context, &Observer::on_release, Observer::Millis(ms));
        };
    }
    if (observer.on_event) {
        native.on_event = [](void *context, const millpond_event *event) {
            call_observer(context, &Observer::on_event, Event{*event});
        };
    }
    native.context = new Observer(std::move(observer));
    native.finalize = [](void *context) { delete static_cast<Observer *>(context); };
    millpond_observation *handle;
    check(millpond_pool_observe, pool, &native, &handle);
    return Observation(handle);
}

} // namespace detail

} // namespace millpond

#endif // MILLPOND_OBSERVER_HPP
