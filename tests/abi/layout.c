/* Prints the size of each public struct, and the offset and size of each field. The stats
 * that are not listed are checked by abidiff alone. */
#include <millpond.h>

#include <stdio.h>

#define SIZE(type) printf("%s: %zu bytes\n", #type, sizeof(type))
#define FIELD(type, name)                                                                          \
    printf("%s.%s: %zu bytes at %zu\n", #type, #name, sizeof(((type *)0)->name),                   \
           offsetof(type, name))

int main(void) {
    SIZE(millpond_event);
    FIELD(millpond_event, kind);
    FIELD(millpond_event, is_warning);
    FIELD(millpond_event, kind_name);
    FIELD(millpond_event, pool_name);
    FIELD(millpond_event, message);
    FIELD(millpond_event, reason);
    FIELD(millpond_event, hook);
    FIELD(millpond_event, site);
    FIELD(millpond_event, duration_ms);
    FIELD(millpond_event, cause);
    FIELD(millpond_event, payload);
    FIELD(millpond_event, free_payload);

    SIZE(millpond_error);
    FIELD(millpond_error, status);
    FIELD(millpond_error, cause_status);
    FIELD(millpond_error, message);
    FIELD(millpond_error, cause);
    FIELD(millpond_error, reserved);

    SIZE(millpond_acquire_options);
    FIELD(millpond_acquire_options, struct_size);
    FIELD(millpond_acquire_options, timeout_ms);
    FIELD(millpond_acquire_options, priority);
    FIELD(millpond_acquire_options, line);
    FIELD(millpond_acquire_options, file);
    FIELD(millpond_acquire_options, on_payload);
    FIELD(millpond_acquire_options, context);

    SIZE(millpond_observer);
    FIELD(millpond_observer, struct_size);
    FIELD(millpond_observer, on_acquire);
    FIELD(millpond_observer, on_release);
    FIELD(millpond_observer, on_event);
    FIELD(millpond_observer, context);
    FIELD(millpond_observer, finalize);

    SIZE(millpond_lease);
    FIELD(millpond_lease, resource);
    FIELD(millpond_lease, reserved);

    SIZE(millpond_stats);
    FIELD(millpond_stats, size);
    FIELD(millpond_stats, idle);
    FIELD(millpond_stats, in_use);
    FIELD(millpond_stats, creating);
    FIELD(millpond_stats, waiting);
    FIELD(millpond_stats, stuck);
    FIELD(millpond_stats, breaker_open);
    FIELD(millpond_stats, min_size);
    FIELD(millpond_stats, max_size);
    FIELD(millpond_stats, acquired);
    FIELD(millpond_stats, waited);
    FIELD(millpond_stats, wait_time_ms);
    FIELD(millpond_stats, timeouts);
    FIELD(millpond_stats, created);
    FIELD(millpond_stats, create_time_ms);
    FIELD(millpond_stats, create_failures);
    FIELD(millpond_stats, destroyed);
    FIELD(millpond_stats, leaks);

    SIZE(millpond_resource_info);
    FIELD(millpond_resource_info, id);
    FIELD(millpond_resource_info, state);
    FIELD(millpond_resource_info, state_name);
    FIELD(millpond_resource_info, age_ms);
    FIELD(millpond_resource_info, last_use_ms);
    FIELD(millpond_resource_info, uses);
    FIELD(millpond_resource_info, held_for_ms);
    FIELD(millpond_resource_info, site);

    return 0;
}
