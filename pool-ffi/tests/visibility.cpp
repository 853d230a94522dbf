// A pool that a library with hidden symbols makes, and a program uses. This file is built as both.
#include "check.h"

#include <millpond.hpp>

[[gnu::visibility("default")]] void configure_in_the_library();

#ifdef AS_LIBRARY
void configure_in_the_library() {
    millpond::configure(
        millpond::Config([]() -> int { throw 7; }).on_event([](const millpond::Event &) {}));
}
#else
int main() {
    configure_in_the_library();
    std::exception_ptr cause;
    try {
        millpond::global<int>().open();
    } catch (const millpond::UnavailableError &error) {
        cause = error.cause();
    }
    CHECK(cause != nullptr);
}
#endif
