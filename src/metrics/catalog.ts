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
} as const;
