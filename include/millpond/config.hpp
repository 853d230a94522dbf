// Gathers a pool's hooks and options.
#ifndef MILLPOND_CONFIG_HPP
#define MILLPOND_CONFIG_HPP

#include "../millpond.h"
#include "errors.hpp"
#include "hooks.hpp"
#include "options.hpp"
#include "reports.hpp"

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace millpond {

/// Hooks and options, from which any number of pools can be made. Those pools share the hooks. A
/// bad value is a `ConfigError` when a pool is made. options.hpp has the options.
template <class T>
class Config : public detail::Options<Config<T>> {
public:
    /// `create` returns a `T`, which need not be movable, or a `std::unique_ptr<T>`.
    template <class Create, class = detail::CreateResult<Create>>
    explicit Config(Create create) {
        hooks_.create = [hook = std::make_shared<Create>(std::move(create))](const Call &call) {
            if constexpr (std::is_convertible_v<detail::CreateResult<Create>, std::unique_ptr<T>>) {
                return std::unique_ptr<T>(detail::invoke(*hook, call)).release();
            } else {
                return new T(detail::invoke(*hook, call));
            }
        };
    }

    /// Runs on a retiring resource, before its destructor.
    template <class Hook>
    Config &destroy(Hook hook) {
        return set_hook(hooks_.destroy, action(std::move(hook)));
    }
    /// Checks a resource that is suspect or has been unused for a while. It fails by throwing, or
    /// by returning false.
    template <class Hook>
    Config &validate(Hook hook) {
        return set_hook(hooks_.validate, std::move(hook));
    }
    /// Cleans a resource on each return, on the releasing thread. It fails as `validate` does.
    template <class Hook>
    Config &reset(Hook hook) {
        hooks_.start_reset = hooks_.finish_reset = nullptr;
        return set_hook(hooks_.reset, std::move(hook));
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
        return set_hook(hooks_.is_broken, std::move(hook));
    }
    /// Keeps the resource when the body of `with` throws an `Error`, or anything derived from it.
    /// It is reset first, if there is a `reset`. Call this once for each such type.
    template <class Error>
    Config &keep_on() {
        return keep_on<Error>([](const Error &, T &) { return true; });
    }
    /// The same, but only if `accepts(const Error &, T &)` returns true.
    template <class Error, class Predicate>
    Config &keep_on(Predicate accepts) {
        auto shared = std::make_shared<Predicate>(std::move(accepts));
        hooks_.keep_on.emplace_back([shared](T &resource) -> bool {
            try {
                throw;
            } catch (const Error &error) {
                return (*shared)(error, resource);
            }
        });
        return *this;
    }
    /// Unblocks a `validate` or `reset` that is past its timeout, and is still using the resource.
    template <class Hook>
    Config &abort(Hook hook) {
        return set_hook(hooks_.abort, action(std::move(hook)));
    }
    /// Gives a new resource's file descriptor, once, after `create`. A forked child then closes its
    /// copy as it starts, and sends nothing on it. Call this once for each descriptor that a
    /// resource has. A hook that returns -1, or throws, names none.
    template <class Hook>
    Config &close_in_child(Hook hook) {
        if (hooks_.close_in_child.size() == MILLPOND_MOST_DESCRIPTORS) {
            throw ConfigError(MILLPOND_CONFIG_ERROR,
                              "close_in_child was given more than MILLPOND_MOST_DESCRIPTORS hooks");
        }
        auto shared = std::make_shared<Hook>(std::move(hook));
        hooks_.close_in_child.emplace_back(
            [shared](T &resource) { return std::invoke(*shared, resource); });
        return *this;
    }
    /// Listens to the pool. Without it, failures and leaks go to stderr. What it throws is dropped.
    template <class Listener>
    Config &on_event(Listener listener) {
        auto shared = std::make_shared<Listener>(std::move(listener));
        hooks_.on_event = [shared](const Event &event) { (*shared)(event); };
        return *this;
    }

    /// The same config for the C API, whose resources are pointers to `T`.
    auto native() const {
        std::unique_ptr<millpond_config, void (*)(millpond_config *)> owner(
            millpond_config_new(Hooks::run_create, Hooks::run_destroy, new Hooks(hooks_)),
            millpond_config_free);
        millpond_config *config = owner.get();
        millpond_config_set_finalizer(config, Hooks::finalize);
        if (hooks_.validate) millpond_config_set_validate(config, run_check<&Hooks::validate>);
        if (hooks_.reset) millpond_config_set_reset(config, run_check<&Hooks::reset>);
        if (hooks_.start_reset) {
            millpond_config_set_reset(config, Hooks::template run_step<&Hooks::start_reset>);
            millpond_config_set_finish_reset(config,
                                             Hooks::template run_step<&Hooks::finish_reset>);
        }
        if (hooks_.is_broken) millpond_config_set_is_broken(config, Hooks::run_is_broken);
        if (!hooks_.keep_on.empty()) millpond_config_set_keep_on(config, Hooks::run_keep_on);
        if (hooks_.abort) millpond_config_set_abort(config, Hooks::run_abort);
        if (!hooks_.close_in_child.empty()) {
            millpond_config_set_close_in_child(config, Hooks::run_close_in_child);
        }
        if (hooks_.on_event) millpond_config_set_on_event(config, Hooks::run_on_event);
        for (const auto &apply : options_) apply(config);
        return owner;
    }

private:
    friend class detail::Options<Config>;

    using Hooks = detail::Hooks<T>;
    template <class Hook>
    using Result =
        decltype(detail::invoke(std::declval<Hook &>(), Call(nullptr), std::declval<T &>()));

    template <typename Hooks::Check Hooks::*hook>
    static constexpr millpond_check_fn run_check = Hooks::template run_check<hook>;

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
    Config &set_hook(typename Hooks::Check &place, Hook hook) {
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

    template <class Setter, class Value>
    Config &set_option(Setter setter, Value value) {
        options_.emplace_back([setter, value](millpond_config *config) { setter(config, value); });
        return *this;
    }

    template <class Setter>
    Config &set_option(Setter setter, const std::string &name, std::string text) {
        if (text.find('\0') != std::string::npos) {
            throw ConfigError(MILLPOND_CONFIG_ERROR,
                              (name + " must not contain a NUL byte").c_str());
        }
        options_.emplace_back([setter, text = std::move(text)](millpond_config *config) {
            setter(config, text.c_str());
        });
        return *this;
    }

    Hooks hooks_;
    /// Each calls one of the C setters, in the order in which the options were given.
    std::vector<std::function<void(millpond_config *)>> options_;
};

template <class Create>
Config(Create) -> Config<typename detail::ResourceType<detail::CreateResult<Create>>::type>;

} // namespace millpond

#endif // MILLPOND_CONFIG_HPP
