// Each pool behind the same two calls, with hooks that do nothing and otherwise its defaults.
#ifndef POOLS_HPP
#define POOLS_HPP

#include "harness.hpp"

#include <Poco/ObjectPool.h>
#include <apr_general.h>
#include <apr_reslist.h>
#include <millpond.hpp>

struct alignas(64) Resource {};

enum class Way { plain, singleton, try_first, timeout, reset, is_broken, validate };

struct Setup {
    int size;
    Way way = Way::plain;
};

class MillpondC {
public:
    static constexpr const char *interface = "C", *name = "millpond";
    using Loan = millpond_lease;

    explicit MillpondC(Setup setup) {
        const auto pass = [](void *, millpond_call *, void *) -> millpond_status {
            return MILLPOND_OK;
        };
        const auto sound = [](void *, millpond_call *, void *) { return false; };
        millpond_config *config = millpond_config_new(
            [](void *, millpond_call *, void **resource) -> millpond_status {
                *resource = new Resource;
                return MILLPOND_OK;
            },
            [](void *, millpond_call *, void *resource) {
                delete static_cast<Resource *>(resource);
            },
            nullptr);
        millpond_config_set_max_size(config, setup.size);
        if (setup.way == Way::reset) millpond_config_set_reset(config, pass);
        if (setup.way == Way::validate) millpond_config_set_validate(config, pass);
        if (setup.way == Way::is_broken) millpond_config_set_is_broken(config, sound);
        require(MILLPOND_OK == (setup.way == Way::singleton
                                    ? millpond_global_replace(config, nullptr)
                                    : millpond_pool_new(config, &pool_, nullptr)));
        millpond_config_free(config);
    }
    ~MillpondC() { millpond_pool_free(pool_); }

    template <Way way>
    void acquire(Loan &loan) {
        if (way == Way::try_first && millpond_try_acquire(pool_, &loan, nullptr) == MILLPOND_OK)
            return;
        if (way == Way::timeout) {
            millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
            options.timeout_ms = 20000;
            return require(millpond_acquire_with(pool_, &options, &loan, nullptr) == MILLPOND_OK);
        }
        millpond_pool *pool = way == Way::singleton ? millpond_global() : pool_;
        require(millpond_acquire(pool, &loan, nullptr) == MILLPOND_OK);
    }
    void release(Loan &loan) { millpond_release(&loan); }

    std::size_t in_use() {
        millpond_stats stats;
        millpond_pool_stats(pool_, &stats, sizeof stats, nullptr);
        return stats.in_use;
    }

    millpond_pool *handle() { return pool_; }

private:
    millpond_pool *pool_ = nullptr;
};

/// Its loans are scoped: `with` for one at a time, and `Lease` where they must be kept.
class MillpondCpp {
public:
    static constexpr const char *interface = "C++", *name = "millpond";
    using Loan = millpond::Lease<Resource>;

    explicit MillpondCpp(Setup setup) : pool_(config_for(setup)) {}

    template <Way way, class Body>
    void with(Body body) {
        if (way == Way::try_first) {
            if (auto lease = pool_.try_acquire()) return body(**lease);
        }
        if (way == Way::timeout) return pool_.with(body, std::chrono::seconds(20));
        if (way == Way::singleton) return millpond::global<Resource>().with(body);
        pool_.with(body);
    }

    template <Way>
    void acquire(Loan &loan) {
        loan = pool_.acquire();
    }
    void release(Loan &loan) { loan.release(); }
    std::size_t in_use() { return pool_.stats().in_use; }

    const millpond::Pool<Resource> &pool() { return pool_; }

private:
    static millpond::Config<Resource> config_for(Setup setup) {
        millpond::Config config([] { return Resource(); });
        config.max_size(setup.size);
        if (setup.way == Way::reset) config.reset([](Resource &) {});
        if (setup.way == Way::validate) config.validate([](Resource &) {});
        if (setup.way == Way::is_broken) config.is_broken([](Resource &) { return false; });
        if (setup.way == Way::singleton) millpond::replace(config);
        return config;
    }

    millpond::Pool<Resource> pool_;
};

/// It always runs its factory's hooks, which are inlined.
class PocoPool {
public:
    static constexpr const char *interface = "", *name = "Poco::ObjectPool";
    using Loan = Resource *;

    explicit PocoPool(Setup setup) : pool_(setup.size, setup.size) {}

    template <Way>
    void acquire(Loan &loan) {
        while ((loan = pool_.borrowObject(20000)) == nullptr) continue;
    }
    void release(Loan loan) { pool_.returnObject(loan); }
    std::size_t in_use() { return pool_.peakCapacity() - pool_.available(); }

private:
    Poco::ObjectPool<Resource> pool_;
};

class Reslist {
public:
    static constexpr const char *interface = "", *name = "apr_reslist";
    using Loan = void *;

    explicit Reslist(Setup setup) {
        require(apr_initialize() == APR_SUCCESS &&
                apr_pool_create(&memory_, nullptr) == APR_SUCCESS);
        const auto create = [](void **resource, void *, apr_pool_t *) -> apr_status_t {
            *resource = new Resource;
            return APR_SUCCESS;
        };
        const auto destroy = [](void *resource, void *, apr_pool_t *) -> apr_status_t {
            delete static_cast<Resource *>(resource);
            return APR_SUCCESS;
        };
        const int size = setup.size;
        require(apr_reslist_create(&list_, 0, size, size, 0, create, destroy, nullptr, memory_) ==
                0);
        if (setup.way == Way::timeout) apr_reslist_timeout_set(list_, apr_time_from_sec(20));
    }
    ~Reslist() { apr_pool_destroy(memory_); }

    template <Way>
    void acquire(Loan &loan) {
        while (apr_reslist_acquire(list_, &loan) != APR_SUCCESS) continue;
    }
    void release(Loan loan) { apr_reslist_release(list_, loan); }
    std::size_t in_use() { return apr_reslist_acquired_count(list_); }

private:
    apr_pool_t *memory_ = nullptr;
    apr_reslist_t *list_ = nullptr;
};

#endif
