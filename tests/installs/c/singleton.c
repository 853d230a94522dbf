#include <millpond.h>

#include <stdio.h>
#include <stdlib.h>

static millpond_status create(void *user, millpond_call *call, void **resource) {
    (void)user;
    *resource = malloc(100);
    return *resource ? MILLPOND_OK : millpond_call_fail(call, "out of memory");
}

static void destroy(void *user, millpond_call *call, void *resource) {
    (void)user, (void)call;
    free(resource);
}

int main(void) {
    millpond_error error;
    millpond_config *config = millpond_config_new(create, destroy, NULL);
    millpond_status status = millpond_global_init(config, &error);
    millpond_config_free(config);
    for (int i = 0; i < 3 && status == MILLPOND_OK; i++) {
        millpond_lease lease;
        status = millpond_acquire(millpond_global(), &lease, &error);
        millpond_release(&lease);
    }
    millpond_stats stats;
    if (status || millpond_pool_stats(millpond_global(), &stats, sizeof stats, &error)) {
        puts(error.message);
        return 1;
    }
    printf("millpond %s served %d from %d\n", millpond_version(), (int)stats.acquired,
           (int)stats.created);
    return 0;
}
