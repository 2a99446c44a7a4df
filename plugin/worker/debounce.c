#include "plugin/worker/debounce.h"

#include <glib.h>
#include <pthread.h>

/* Not a GMutex, because ThreadSanitizer does not intercept GLib's locks. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t first_event_ms; /* 0 if there is no burst */
static int64_t last_event_ms;

static int64_t compute_burst_end_ms(void)
{
    return first_event_ms
               ? MIN(last_event_ms + NM_DEBOUNCE_DELAY_MS, first_event_ms + NM_MAX_BURST_MS)
               : 0;
}

bool nm_debounce_add_event(int64_t now_ms)
{
    pthread_mutex_lock(&lock);
    bool starts_burst = !first_event_ms;
    if (starts_burst)
        first_event_ms = now_ms;
    last_event_ms = now_ms;
    pthread_mutex_unlock(&lock);
    return starts_burst;
}

int64_t nm_debounce_get_deadline_ms(void)
{
    pthread_mutex_lock(&lock);
    int64_t deadline_ms = compute_burst_end_ms();
    pthread_mutex_unlock(&lock);
    return deadline_ms;
}

bool nm_debounce_should_defer_launches(int64_t pass_started_ms, int64_t next_pass_ms)
{
    pthread_mutex_lock(&lock);
    bool should_defer = pass_started_ms < compute_burst_end_ms() &&
                        next_pass_ms <= first_event_ms + NM_MAX_BURST_MS;
    pthread_mutex_unlock(&lock);
    return should_defer;
}

bool nm_debounce_clear_ended_burst(int64_t pass_started_ms)
{
    pthread_mutex_lock(&lock);
    bool ended = first_event_ms && compute_burst_end_ms() <= pass_started_ms;
    /* Events that arrived during the pass start the next burst. */
    if (ended)
        first_event_ms = last_event_ms >= pass_started_ms ? pass_started_ms : 0;
    pthread_mutex_unlock(&lock);
    return ended;
}
