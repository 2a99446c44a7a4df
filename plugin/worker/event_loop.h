/* The worker's main loop, which decides when to run a pass. */
#pragma once

/* Runs passes until Slurm has been unreachable for SLURM_OUTAGE_TIMEOUT_MS. WAKEUP_FD is the
 * eventfd that nm_event_loop_notify_queue_change writes. The process receives SIGALRM if a pass
 * hangs. */
void nm_event_loop_run_passes(int wakeup_fd);

/* Notifies the event loop that the job queue is about to change. Thread-safe. */
void nm_event_loop_notify_queue_change(int wakeup_fd);
