/* Debounces job submission and modification events. Nodes for all jobs of one burst of events are
 * launched together, so that the jobs can share nodes. Times are monotonic. Thread-safe. */
#pragma once

#include <stdint.h>

constexpr int NM_DEBOUNCE_DELAY_MS = 250; /* event-free interval that ends a burst */
constexpr int NM_MAX_BURST_MS = 2000;

/* Returns whether the event starts a burst. */
bool nm_debounce_add_event(int64_t now_ms);

/* Returns when the burst ends if no further event arrives, or 0 if there is no burst. */
int64_t nm_debounce_get_deadline_ms(void);

/* Whether a pass that started at PASS_STARTED_MS may have read only part of the burst, and a pass
 * at NEXT_PASS_MS would still be within NM_MAX_BURST_MS of the burst's first event. */
bool nm_debounce_should_defer_launches(int64_t pass_started_ms, int64_t next_pass_ms);

/* Clears a burst that had ended by PASS_STARTED_MS, and returns whether there was one. */
bool nm_debounce_clear_ended_burst(int64_t pass_started_ms);
