// A pool from lambdas, the scoped form, and a factory's exception as the cause of an error.
#include <millpond.hpp>

#include <iostream>
#include <sqlite3.h>
#include <thread>

using namespace std::chrono_literals;

struct DatabaseError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Database {
public:
    explicit Database(const char *path) {
        sqlite3 *db = nullptr;
        const int status = sqlite3_open(path, &db);
        db_.reset(db);
        check(status);
    }

    void run(const char *sql) { check(sqlite3_exec(db_.get(), sql, nullptr, nullptr, nullptr)); }

    void roll_back() {
        if (sqlite3_get_autocommit(db_.get()) == 0) run("rollback");
    }

private:
    void check(int status) {
        if (status != SQLITE_OK) throw DatabaseError(sqlite3_errmsg(db_.get()));
    }

    std::unique_ptr<sqlite3, int (*)(sqlite3 *)> db_{nullptr, sqlite3_close};
};

static millpond::Config<Database> config_for(const char *path) {
    return millpond::Config([path] { return Database(path); })
        .name(path)
        .max_size(4)
        .acquire_timeout(10s)
        .reset(&Database::roll_back);
}

int main() {
    millpond::Pool pool(config_for(":memory:"));
    std::vector<std::thread> threads(8);
    for (auto &thread : threads) {
        thread = std::thread([&pool] {
            for (int i = 0; i < 1000; i++) pool.with([](Database &db) { db.run("select 1"); });
        });
    }
    for (auto &thread : threads) thread.join();
    std::cout << pool.stats().acquired << " requests, " << pool.stats().created << " connections\n";

    try {
        const auto quietly = [](const millpond::Event &) {};
        millpond::Pool(config_for("/no/such/folder/db").on_event(quietly)).open();
    } catch (const millpond::UnavailableError &error) {
        try {
            std::rethrow_if_nested(error);
        } catch (const DatabaseError &cause) {
            std::cout << "a bad path fails with the factory's own exception: " << cause.what()
                      << '\n';
            return 0;
        }
    }
    return 1;
}
