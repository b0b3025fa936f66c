import type { Metric, Registry } from 'prom-client';

type Labels = Record<string, string>;

/** One labelled series of a histogram. */
export class Series {
  /** Not cumulative. The last is for what is above every bound. */
  readonly counts: number[];
  sum = 0;
  readonly labels: Labels;
  private readonly bounds: readonly number[];

  constructor(labels: Labels, bounds: readonly number[]) {
    this.labels = labels;
    this.bounds = bounds;
    this.counts = Array.from({ length: bounds.length + 1 }, () => 0);
  }

  observe(value: number): void {
    let bucket = 0;
    while (value > (this.bounds[bucket] ?? Infinity)) bucket++;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.sum += value;
  }
}

/** For what is observed on every job: prom-client's own histogram checks and hashes the labels each time. */
export class Histogram {
  readonly name: string;
  private readonly all: Series[] = [];
  private readonly about: { name: string; help: string };
  private readonly bounds: readonly number[];

  constructor(about: { name: string; help: string }, bounds: readonly number[], registry: Registry) {
    this.about = about;
    this.bounds = bounds;
    this.name = about.name;
    registry.registerMetric(this as unknown as Metric);
  }

  addSeries(labels: Labels = {}): Series {
    const series = new Series(labels, this.bounds);
    this.all.push(series);
    return series;
  }

  /** What the registry prints. */
  get(): object {
    const { name, help } = this.about;
    const values = this.all.flatMap(({ labels, counts, sum }) => {
      let total = 0;
      const buckets = counts.map((count, index) => ({
        metricName: `${name}_bucket`,
        labels: { le: this.bounds[index] ?? '+Inf', ...labels },
        value: (total += count),
      }));
      return [
        ...buckets,
        { metricName: `${name}_sum`, labels, value: sum },
        { metricName: `${name}_count`, labels, value: total },
      ];
    });
    return { name, help, type: 'histogram', values };
  }
}
