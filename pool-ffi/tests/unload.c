/* A plugin host loads the library, uses it from a thread, and unloads it while that thread and the
 * pool's own are still alive. This program is not linked to the library. */
#include <dlfcn.h>
#include <millpond.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *library;
static pthread_barrier_t step;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "failed: %s\n", what);
    abort();
}

#define LOADED(name) (__extension__(__typeof__(&(name))) dlsym(library, #name))

static millpond_status create(void *user, millpond_call *call, void **resource) {
    (void)call;
    *resource = user;
    return MILLPOND_OK;
}

static void *use_and_linger(void *unused) {
    millpond_pool *pool;
    millpond_lease lease;
    millpond_config *config = LOADED(millpond_config_new)(create, NULL, NULL);
    LOADED(millpond_config_set_idle_timeout_ms)(config, 50);
    require(LOADED(millpond_pool_new)(config, &pool, NULL) == MILLPOND_OK, "pool_new");
    require(LOADED(millpond_acquire)(pool, &lease, NULL) == MILLPOND_OK, "acquire");
    require(LOADED(millpond_release)(&lease) == MILLPOND_OK, "release");
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return unused;
}

int main(void) {
    const char *name = "libmillpond.so.1";
    require(dlopen(name, RTLD_NOW | RTLD_NOLOAD) == NULL, "not loaded at the start");
    library = dlopen(name, RTLD_NOW);
    require(library != NULL, "dlopen");

    pthread_t thread;
    pthread_barrier_init(&step, NULL, 2);
    require(pthread_create(&thread, NULL, use_and_linger, NULL) == 0, "pthread_create");
    pthread_barrier_wait(&step);
    require(dlclose(library) == 0, "dlclose");
    pthread_barrier_wait(&step);
    pthread_join(thread, NULL);
    usleep(200 * 1000);
    require(dlopen(name, RTLD_NOW | RTLD_NOLOAD) != NULL, "still mapped for the pool's timer");
}
