type Metric = { name: string; labelNames: readonly string[] };

/** PromQL over the series that have these labels, the farm's among them. */
export function queriesOf(farm: string, ...matchers: string[]) {
  const series = ({ name }: Metric, suffix = ''): string =>
    `${name}${suffix}{${[`farm="${farm}"`, ...matchers].join(', ')}}`;
  // For a moment after a takeover, two routers can have samples of the same figure.
  const gauge = (metric: Metric): string => `max by (${metric.labelNames.join(', ')}) (${series(metric)})`;
  const rate = (metric: Metric, window: string, by: string, suffix = ''): string =>
    `sum by (${by}) (rate(${series(metric, suffix)}[${window}]))`;
  return {
    series,
    sum: (metric: Metric, by = ''): string => `sum by (${by}) (${gauge(metric)})`,
    max: (metric: Metric, by = ''): string => `max by (${by}) (${series(metric)})`,
    anHour: (metric: Metric, window: string, by: string): string => `${rate(metric, window, by)} * 3600`,
    quantile: (share: number, metric: Metric, window: string, by = ''): string =>
      `histogram_quantile(${share}, ${rate(metric, window, by ? `le, ${by}` : 'le', '_bucket')})`,
  };
}
