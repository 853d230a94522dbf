// What a hook takes and returns, and the C callbacks that run C++ hooks.
#ifndef MILLPOND_HOOKS_HPP
#define MILLPOND_HOOKS_HPP

#include "../millpond.h"
#include "errors.hpp"
#include "reports.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace millpond {

/// How far a reset in two steps has got.
enum class Reset : millpond_status {
    /// The resource is clean.
    done = MILLPOND_OK,
    /// A request has been sent, and its reply has yet to be read.
    pending = MILLPOND_RESET_PENDING,
    /// The rest must be done at once, on a thread of the pool's.
    deferred = MILLPOND_RESET_DEFERRED,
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

namespace detail {

/// Fails `call`, with the exception that is being handled as its payload.
inline millpond_status fail(millpond_call *call, const char *text) noexcept {
    auto *payload = new (std::nothrow) std::exception_ptr(std::current_exception());
    if (payload == nullptr) return millpond_call_fail(call, text);
    return millpond_call_fail_with(call, text, payload, free_exception);
}

/// As `fail`, with whatever text the exception has, and with a `PermanentError` unwrapped.
inline millpond_status fail_with_exception(millpond_call *call) noexcept {
    try {
        try {
            throw;
        } catch (const PermanentError &error) {
            millpond_call_fail_permanently(call, nullptr);
            if (error.cause()) std::rethrow_exception(error.cause());
            throw;
        }
    } catch (const std::exception &error) {
        return fail(call, error.what());
    } catch (...) {
        return fail(call, "it threw something that is not a std::exception");
    }
}

/// Runs `hook`, and turns its result or its exception into a status. Nothing may be thrown into C.
template <class Hook>
millpond_status guard(millpond_call *call, Hook &&hook) noexcept {
    try {
        return hook() ? MILLPOND_OK : millpond_call_fail(call, "it rejected the resource");
    } catch (...) {
        return fail_with_exception(call);
    }
}

/// Calls `hook`, with `call` as a last argument if it takes one.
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
using CreateResult = std::decay_t<
    typename std::conditional_t<std::is_invocable_v<Create &>, std::invoke_result<Create &>,
                                std::invoke_result<Create &, const Call &>>::type>;

/// A pool's resource type, from its `create` hook's result: `T`, or `std::unique_ptr<T>`.
template <class T>
struct ResourceType {
    using type = T;
};
template <class T>
struct ResourceType<std::unique_ptr<T>> {
    using type = T;
};

/// A pool's hooks. The C library holds this as `user`, and calls the static functions.
template <class T>
struct Hooks {
    using Check = std::function<bool(T &, const Call &)>;
    using Step = std::function<Reset(T &, const Call &)>;

    std::function<T *(const Call &)> create;
    Check destroy, validate, reset, is_broken, abort;
    std::function<void(const Event &)> on_event;
    Step start_reset, finish_reset;
    std::vector<std::function<int(T &)>> close_in_child;
    /// Each runs inside a handler, and says whether it accepts the exception that is being handled.
    std::vector<std::function<bool(T &)>> keep_on;

    static Hooks &of(void *user) noexcept { return *static_cast<Hooks *>(user); }

    static millpond_status run_create(void *user, millpond_call *call, void **resource) noexcept {
        return guard(call, [&] {
            *resource = of(user).create(Call(call));
            if (*resource == nullptr) throw std::runtime_error("create returned a null pointer");
            return true;
        });
    }

    template <Check Hooks::*hook>
    static millpond_status run_check(void *user, millpond_call *call, void *resource) noexcept {
        return guard(call,
                     [&] { return (of(user).*hook)(*static_cast<T *>(resource), Call(call)); });
    }

    template <Step Hooks::*hook>
    static millpond_status run_step(void *user, millpond_call *call, void *resource) noexcept {
        Reset progress = Reset::done;
        const millpond_status status = guard(call, [&] {
            progress = (of(user).*hook)(*static_cast<T *>(resource), Call(call));
            return true;
        });
        return status == MILLPOND_OK ? static_cast<millpond_status>(progress) : status;
    }

    static void run_destroy(void *user, millpond_call *call, void *resource) noexcept {
        if (of(user).destroy) run_check<&Hooks::destroy>(user, call, resource);
        guard(call, [&] {
            delete static_cast<T *>(resource);
            return true;
        });
    }

    static bool run_is_broken(void *user, millpond_call *call, void *resource) noexcept {
        bool broken = true;
        guard(call, [&] {
            broken = of(user).is_broken(*static_cast<T *>(resource), Call(call));
            return true;
        });
        return broken;
    }

    static bool run_keep_on(void *user, void *resource) noexcept {
        const auto accepts = [&](const auto &hook) {
            try {
                return hook(*static_cast<T *>(resource));
            } catch (...) {
                return false;
            }
        };
        const auto &hooks = of(user).keep_on;
        return std::current_exception() && std::any_of(hooks.begin(), hooks.end(), accepts);
    }

    static void run_abort(void *user, millpond_call *call, void *resource) noexcept {
        run_check<&Hooks::abort>(user, call, resource);
    }

    static void run_close_in_child(void *user, void *resource, int *descriptors) noexcept {
        for (const auto &hook : of(user).close_in_child) {
            guard(nullptr,
                  [&] { return (*descriptors = hook(*static_cast<T *>(resource))), true; });
            descriptors++;
        }
    }

    static void run_on_event(void *user, const millpond_event *event) noexcept {
        // The listener's exception is dropped: no caller could be given it, and the pool must go
        // on.
        guard(nullptr, [&] {
            of(user).on_event(Event{*event});
            return true;
        });
    }

    static void finalize(void *user) noexcept { delete &of(user); }
};

} // namespace detail

} // namespace millpond

#endif // MILLPOND_HOOKS_HPP
