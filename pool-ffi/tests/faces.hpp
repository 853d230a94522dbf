// The C API and the C++ wrapper behind one interface, for the scenario runner.
#ifndef FACES_HPP
#define FACES_HPP

#include "script.hpp"

#include <millpond.hpp>
#include <variant>

using Pairs = std::map<std::string, std::string>;

struct Outcome {
    millpond_status status = MILLPOND_OK;
    std::string message{}, cause{};
    long resource = 0;
    /// Ends the loan, by a discard or a release, and says whether it was current.
    std::function<bool(bool)> end{};
};

struct Face {
    virtual ~Face() = default;
    virtual Outcome acquire(millpond::Acquire options) = 0;
    virtual Outcome try_acquire() = 0;
    virtual long scope(millpond_ending ending) = 0;
    virtual Outcome open() = 0;
    virtual void resize(long max_size) = 0;
    virtual void retire_all() = 0;
    virtual std::size_t close(long timeout_ms) = 0;
    virtual millpond_stats stats() = 0;
};

#define EACH_OPTION(COUNT, DURATION)                                                               \
    COUNT(min_size), COUNT(max_size), COUNT(max_idle), COUNT(max_waiters), COUNT(max_uses),        \
        COUNT(max_creating), COUNT(max_stuck), COUNT(breaker_threshold),                           \
        DURATION(acquire_timeout), DURATION(idle_timeout), DURATION(max_lifetime),                 \
        DURATION(validate_after), DURATION(validate_every), DURATION(create_timeout),              \
        DURATION(hook_timeout), DURATION(warn_leak_after)

class CFace : public Face {
public:
    CFace(const std::shared_ptr<Script> &script, const Pairs &options) {
#define C_COUNT(name)                                                                              \
    { #name, millpond_config_set_##name }
#define C_DURATION(name)                                                                           \
    { #name "_ms", millpond_config_set_##name##_ms }
        const std::map<std::string, millpond_status (*)(millpond_config *, int64_t)> setters = {
            EACH_OPTION(C_COUNT, C_DURATION)};
        millpond_config *config = millpond_config_new(create, destroy, new User(script));
        millpond_config_set_finalizer(config, [](void *user) { delete static_cast<User *>(user); });
        millpond_config_set_on_event(config, [](void *user, const millpond_event *event) {
            (*static_cast<User *>(user))->hear(*event);
        });
        if (script->has("validate")) millpond_config_set_validate(config, validate);
        if (script->has("reset")) millpond_config_set_reset(config, reset);
        if (script->has("is_broken")) millpond_config_set_is_broken(config, is_broken);
        if (script->has("abort")) millpond_config_set_abort(config, abort);
        for (const auto &[key, value] : options) {
            if (key == "name") {
                millpond_config_set_name(config, value.c_str());
            } else if (key == "idle_order") {
                const bool is_fifo = value == "fifo";
                millpond_config_set_idle_order(config,
                                               is_fifo ? MILLPOND_IDLE_FIFO : MILLPOND_IDLE_RECENT);
            } else {
                setters.at(key)(config, value == "none" ? MILLPOND_NO_LIMIT : std::stol(value));
            }
        }
        OK(millpond_pool_new(config, &pool_, nullptr));
        millpond_config_free(config);
    }
    ~CFace() override { millpond_pool_free(pool_); }

    Outcome acquire(millpond::Acquire how) override {
        millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
        options.timeout_ms = how.timeout_ms;
        options.priority = how.priority;
        millpond_lease lease;
        millpond_error error;
        return outcome(millpond_acquire_with(pool_, &options, &lease, &error), lease, error);
    }
    Outcome try_acquire() override {
        millpond_lease lease;
        millpond_error error;
        return outcome(millpond_try_acquire(pool_, &lease, &error), lease, error);
    }
    long scope(millpond_ending ending) override {
        millpond_lease lease;
        OK(millpond_acquire(pool_, &lease, nullptr));
        const long resource = *static_cast<long *>(lease.resource);
        OK(millpond_lease_end(&lease, ending));
        return resource;
    }
    Outcome open() override {
        millpond_error error;
        const millpond_status status = millpond_pool_open(pool_, nullptr, &error);
        return status == MILLPOND_OK ? Outcome{} : Outcome{status, error.message, error.cause};
    }
    void resize(long max_size) override { OK(millpond_pool_resize(pool_, max_size, nullptr)); }
    void retire_all() override { OK(millpond_pool_retire_all(pool_, nullptr)); }
    std::size_t close(long timeout_ms) override {
        std::size_t outstanding;
        OK(millpond_pool_close(pool_, timeout_ms, &outstanding, nullptr));
        return outstanding;
    }
    millpond_stats stats() override { return stats_of(pool_); }

private:
    using User = std::shared_ptr<Script>;

    static Outcome outcome(millpond_status status, const millpond_lease &lease,
                           const millpond_error &error) {
        if (status != MILLPOND_OK) return {status, error.message, error.cause};
        // Each ending goes through a fresh copy, which has not been told of the others.
        return {status, "", "", *static_cast<long *>(lease.resource), [lease](bool discard) {
                    millpond_lease copy = lease;
                    return (discard ? millpond_discard : millpond_release)(&copy) == MILLPOND_OK;
                }};
    }

    static millpond_status play(const char *hook, void *user, millpond_call *call, void *resource) {
        const Answer answer =
            (*static_cast<User *>(user))->play(hook, *static_cast<long *>(resource));
        if (answer == Answer::fail) return millpond_call_fail(call, "boom");
        if (answer == Answer::permanent) return millpond_call_fail_permanently(call, "boom");
        return answer == Answer::ok ? MILLPOND_OK : MILLPOND_HOOK_FAILED;
    }
    static millpond_status create(void *user, millpond_call *call, void **resource) {
        long number = 0;
        const millpond_status status = play("create", user, call, &number);
        if (status == MILLPOND_OK) *resource = new long(number);
        return status;
    }
    static void destroy(void *user, millpond_call *call, void *resource) {
        play("destroy", user, call, resource);
        delete static_cast<long *>(resource);
    }
    static millpond_status validate(void *user, millpond_call *call, void *resource) {
        return play("validate", user, call, resource);
    }
    static millpond_status reset(void *user, millpond_call *call, void *resource) {
        return play("reset", user, call, resource);
    }
    static bool is_broken(void *user, millpond_call *call, void *resource) {
        return play("is_broken", user, call, resource) != MILLPOND_OK;
    }
    static void abort(void *user, millpond_call *call, void *resource) {
        play("abort", user, call, resource);
    }

    millpond_pool *pool_ = nullptr;
};

class CppFace : public Face {
public:
    CppFace(const std::shared_ptr<Script> &script, const Pairs &options)
        : pool_(config_for(script, options)) {}

    Outcome acquire(millpond::Acquire options) override {
        return attempt([&] { return outcome(pool_.acquire(options)); });
    }
    Outcome try_acquire() override {
        auto lease = pool_.try_acquire();
        return lease ? outcome(std::move(*lease)) : Outcome{MILLPOND_NOT_READY};
    }
    long scope(millpond_ending ending) override {
        long resource = 0;
        try {
            if (ending == MILLPOND_END_INTERRUPTED) {
                const auto lease = pool_.acquire();
                resource = *lease;
                throw std::runtime_error("the lease is unwound");
            }
            pool_.with([&](long &number) {
                resource = number;
                if (ending == MILLPOND_END_ERROR) throw std::runtime_error("the body failed");
            });
            CHECK(ending == MILLPOND_END_CLEAN);
        } catch (const std::runtime_error &) {
            CHECK(ending != MILLPOND_END_CLEAN);
        }
        return resource;
    }
    Outcome open() override {
        return attempt([&] { return pool_.open(), Outcome{}; });
    }
    void resize(long max_size) override { pool_.resize(max_size); }
    void retire_all() override { pool_.retire_all(); }
    std::size_t close(long timeout_ms) override {
        return pool_.close(std::chrono::milliseconds(timeout_ms)).outstanding;
    }
    millpond_stats stats() override { return pool_.stats(); }

private:
    using Config = millpond::Config<long>;

    static Config config_for(const std::shared_ptr<Script> &script, const Pairs &options) {
#define CPP_OPTION(name)                                                                           \
    { #name, &Config::name }
#define CPP_DURATION(name)                                                                         \
    { #name "_ms", &Config::name }
        using CountSetter = Config &(Config::*)(millpond::Count);
        using DurationSetter = Config &(Config::*)(millpond::Duration);
        const std::map<std::string, std::variant<CountSetter, DurationSetter>> setters = {
            EACH_OPTION(CPP_OPTION, CPP_DURATION)};
        const auto hook = [script](const char *name) {
            return [script, name](long &resource) {
                const Answer answer = script->play(name, resource);
                if (answer == Answer::fail) throw std::runtime_error("boom");
                if (answer == Answer::permanent) {
                    const std::runtime_error boom("boom");
                    throw millpond::PermanentError(std::make_exception_ptr(boom));
                }
                return answer == Answer::ok;
            };
        };
        Config config([create = hook("create")] {
            long number = 0;
            create(number);
            return number;
        });
        config.destroy(hook("destroy"));
        config.on_event([script](const millpond::Event &event) { script->hear(event); });
        if (script->has("validate")) config.validate(hook("validate"));
        // In the scenarios, a scope's error is one that a `reset` mends.
        if (script->has("reset")) config.reset(hook("reset")).keep_on<std::runtime_error>();
        if (script->has("is_broken")) config.is_broken(std::not_fn(hook("is_broken")));
        if (script->has("abort")) config.abort(hook("abort"));
        for (const auto &[key, value] : options) {
            const bool is_none = value == "none";
            if (key == "name") {
                config.name(value);
            } else if (key == "idle_order") {
                using Order = millpond::IdleOrder;
                config.idle_order(value == "fifo" ? Order::fifo : Order::recent);
            } else if (is_none) {
                std::visit([&](auto set) { (config.*set)(millpond::no_limit); }, setters.at(key));
            } else if (const auto *set = std::get_if<CountSetter>(&setters.at(key))) {
                (config.**set)(std::stol(value));
            } else {
                const std::chrono::milliseconds duration(std::stol(value));
                (config.*std::get<DurationSetter>(setters.at(key)))(duration);
            }
        }
        return config;
    }

    static Outcome outcome(millpond::Lease<long> lease) {
        auto shared = std::make_shared<millpond::Lease<long>>(std::move(lease));
        return {MILLPOND_OK, "", "", **shared,
                [shared](bool discard) { return discard ? shared->discard() : shared->release(); }};
    }

    static Outcome attempt(const std::function<Outcome()> &call) {
        try {
            return call();
        } catch (const millpond::PoolError &error) {
            try {
                std::rethrow_if_nested(error);
                return {error.status(), error.what()};
            } catch (const std::runtime_error &cause) {
                return {error.status(), error.what(), cause.what()};
            }
        }
    }

    millpond::Pool<long> pool_;
};

#endif
