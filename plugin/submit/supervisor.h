/* The plugin's thread, which supervises the worker process and handles its messages.
 *
 * No RPC may be made inside slurmctld: libslurm reads slurm.conf's values without a lock, and
 * slurmctld zeroes them during startup and reconfiguration.
 *
 * None of these functions blocks. */
#pragma once

void nm_supervisor_start_worker(void);

/* The caller holds slurmctld's locks, so the supervisor thread is not joined; it sleeps until the
 * next call of nm_supervisor_start_worker. */
void nm_supervisor_stop_worker(void);

/* Notifies the worker that the job queue is about to change. Thread-safe. */
void nm_supervisor_notify_queue_change(void);
