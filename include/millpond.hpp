// millpond for C++17: a header-only wrapper of millpond.h.
//
//     millpond::Pool<Connection> pool([] { return Connection("db.internal"); });
//     pool.with([](Connection &connection) { connection.query("select 1"); });
//
// Any thread may use a pool. Hooks run side by side, on several threads, and may throw: that is the
// hook's failure, and callers get the exception as their error's cause.
#ifndef MILLPOND_HPP
#define MILLPOND_HPP

#include "millpond/config.hpp"
#include "millpond/errors.hpp"
#include "millpond/hooks.hpp"
#include "millpond/lease.hpp"
#include "millpond/observer.hpp"
#include "millpond/pool.hpp"
#include "millpond/reports.hpp"
#include "millpond/singleton.hpp"
#include "millpond/values.hpp"

#endif // MILLPOND_HPP
