// An uncontended acquire and release allocates nothing. This program's malloc counts for the
// library.
#include "check.h"

#include <millpond.hpp>

static thread_local long allocations;

// NOLINTBEGIN: glibc's names.
extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **memory, size_t alignment, size_t size) {
    allocations++;
    *memory = __libc_memalign(alignment, size);
    return *memory != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND

static void borrow_in_every_way(millpond::PoolRef<int> pool) {
    millpond_lease lease;
    millpond_acquire_options options = MILLPOND_ACQUIRE_OPTIONS_INIT;
    options.timeout_ms = 1000;
    OK(millpond_acquire(pool.native_handle(), &lease, nullptr));
    OK(millpond_release(&lease));
    OK(millpond_acquire_with(pool.native_handle(), &options, &lease, nullptr));
    OK(millpond_release(&lease));
    OK(millpond_try_acquire(pool.native_handle(), &lease, nullptr));
    OK(millpond_release(&lease));
    CHECK(*pool.acquire() == 7);
    CHECK(pool.with([](int &number) { return number; }) == 7);
}

static void check_allocates_nothing(millpond::PoolRef<int> pool) {
    for (int i = 0; i < 10; i++) borrow_in_every_way(pool);
    const long before = allocations;
    for (int i = 0; i < 10000; i++) borrow_in_every_way(pool);
    CHECK(allocations == before);
}

int main() {
    const long before = allocations;
    millpond_config_free(millpond_config_new(nullptr, nullptr, nullptr));
    CHECK(allocations > before);

    millpond::Config config([] { return 7; });
    check_allocates_nothing(millpond::Pool(config));
    millpond::configure(config);
    check_allocates_nothing(millpond::global<int>());
    config.reset([](int &) {}).is_broken([](int &) { return false; });
    check_allocates_nothing(millpond::Pool(config));
    check_allocates_nothing(millpond::Pool(config.idle_order(millpond::IdleOrder::fifo)));
    puts("no allocation in 200,000 loans");
}
