// millpond and apr_reslist, each pooling libpq connections, behind one interface.
#ifndef POOLS_HPP
#define POOLS_HPP

#include "postgres_pool.h"
#include "server.hpp"

#include <apr_general.h>
#include <apr_reslist.h>

struct Loan {
    /// Null if the acquire failed.
    PGconn *pg = nullptr;
    std::string error;
    millpond_lease lease{};
};

struct Pool {
    virtual ~Pool() = default;
    virtual Loan acquire() = 0;
    virtual void release(Loan loan) = 0;
};

class Millpond : public Pool {
public:
    /// `hook_ms`, unless it is 0, replaces the default timeouts of the hooks.
    Millpond(int size, long timeout_ms, long hook_ms) {
        static const postgres_settings settings = {"", nullptr, false};
        millpond_config *config = postgres_config_new(&settings);
        millpond_config_set_max_size(config, size);
        millpond_config_set_acquire_timeout_ms(config, timeout_ms);
        millpond_config_set_on_event(config, [](void *, const millpond_event *) {});
        if (hook_ms != 0) {
            millpond_config_set_create_timeout_ms(config, hook_ms);
            millpond_config_set_hook_timeout_ms(config, hook_ms);
        }
        OK(millpond_pool_new(config, &pool_, nullptr));
        millpond_config_free(config);
    }

    Loan acquire() override {
        Loan loan;
        millpond_error error;
        if (millpond_acquire(pool_, &loan.lease, &error) == MILLPOND_OK) {
            loan.pg = postgres_connection(&loan.lease);
        } else {
            loan.error = error.message;
        }
        return loan;
    }

    void release(Loan loan) override { millpond_release(&loan.lease); }

private:
    millpond_pool *pool_ = nullptr;
};

/// It has no validation of its own, so `validates` does what its users do: ping, and invalidate.
class Reslist : public Pool {
public:
    Reslist(int size, long timeout_ms, bool validates) : validates_(validates) {
        apr_pool_t *memory;
        CHECK(apr_initialize() == APR_SUCCESS && apr_pool_create(&memory, nullptr) == APR_SUCCESS);
        CHECK(apr_reslist_create(&list_, 0, size, size, 0, create, destroy, nullptr, memory) == 0);
        apr_reslist_timeout_set(list_, timeout_ms * 1000);
    }

    Loan acquire() override {
        for (void *resource; apr_reslist_acquire(list_, &resource) == APR_SUCCESS;) {
            auto *pg = static_cast<PGconn *>(resource);
            if (!validates_ || query(pg, "select 1") == "1") return {pg, ""};
            apr_reslist_invalidate(list_, pg);
        }
        return {nullptr, "a status"};
    }

    void release(Loan loan) override {
        (PQstatus(loan.pg) == CONNECTION_OK ? apr_reslist_release
                                            : apr_reslist_invalidate)(list_, loan.pg);
    }

private:
    static apr_status_t create(void **resource, void *, apr_pool_t *) {
        PGconn *pg = PQconnectdb("");
        *resource = pg;
        if (PQstatus(pg) == CONNECTION_OK) return APR_SUCCESS;
        PQfinish(pg);
        return APR_EGENERAL;
    }

    static apr_status_t destroy(void *resource, void *, apr_pool_t *) {
        PQfinish(static_cast<PGconn *>(resource));
        return APR_SUCCESS;
    }

    apr_reslist_t *list_ = nullptr;
    bool validates_;
};

#endif
