const metric = <const Labels extends readonly string[]>(name: string, help: string, ...labelNames: Labels) => ({
  name: `render_router_${name}`,
  help,
  labelNames,
});

/** Every metric. Alerts and dashboards take their names from here. No label takes its value from a job. */
export const METRICS = {
  routed: metric('jobs_routed_total', 'Jobs confirmed in a tier stream.', 'stream', 'route'),
  deadLettered: metric('jobs_dead_lettered_total', 'Jobs confirmed in the dead-letter stream.', 'reason'),
  routingDelay: metric('routing_delay_seconds', 'Time from acceptance to confirmation in a stream.'),
  lead: metric('lead', '1 on the replica that routes, 0 on a standby.'),
  revision: metric('rules_revision', 'Number of the active revision of the rules.'),
  fileInForce: metric('rules_file_in_force', "1 if this replica's last good routes file is the active revision."),
  reloadFailed: metric('reload_failed', "1 while this replica's routes file is refused."),
  outcomes: metric('job_outcomes_total', 'Ends of jobs, and retries.', 'stream', 'priority', 'outcome'),
  waited: metric('job_wait_seconds', 'Time from acceptance to the first attempt.', 'stream', 'priority'),
  ran: metric('job_run_seconds', 'Length of one attempt.', 'stream', 'priority'),
} as const;

/** Exported by the lead router alone. */
export const FARM_GAUGES = {
  waiting: metric('stream_waiting_jobs', 'Jobs that have not started.', 'stream', 'priority'),
  held: metric('stream_held_jobs', 'Jobs that an operator holds.', 'stream', 'priority'),
  retrying: metric('stream_retrying_jobs', 'Jobs that are due to run again.', 'stream', 'priority'),
  running: metric('stream_running_jobs', 'Jobs that a worker has.', 'stream'),
  runningByPriority: metric(
    'stream_priority_running_jobs',
    'Jobs that a worker has, by priority.',
    'stream',
    'priority',
  ),
  oldest: metric('stream_oldest_waiting_seconds', 'Age of the oldest waiting or retrying job.', 'stream', 'priority'),
  workers: metric('stream_workers', 'Live workers.', 'stream'),
  slots: metric('stream_slots', 'Jobs that the live workers can run at once.', 'stream'),
  paused: metric('stream_paused', '1 while the stream is paused.', 'stream'),
  incomingWaiting: metric('incoming_waiting_jobs', 'Accepted jobs that are not in their streams.'),
  incomingOldest: metric('incoming_oldest_seconds', 'Age of the oldest job that is not in its stream.'),
  deadLetters: metric('dead_letter_jobs', 'Jobs in the dead-letter stream.', 'reason'),
  lost: metric('lost_jobs', 'Lost jobs that have been neither sent again nor cancelled.'),
  storageUsed: metric('storage_used_bytes', 'Use of the fullest storage limit.'),
  storageLimit: metric('storage_limit_bytes', 'The fullest storage limit.'),
  alarm: metric('alarm', '1 while the alarm fires.', 'stream', 'alarm'),
} as const;
