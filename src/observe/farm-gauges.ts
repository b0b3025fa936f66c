import { Gauge, type Registry } from 'prom-client';
import { ALARM_NAMES, ALARMS } from './alarm-catalog.ts';
import type { FarmStatus } from './status.ts';
import { FARM_GAUGES } from './metric-catalog.ts';

type Name = keyof typeof FARM_GAUGES;

/** The farm's figures. Only the lead has a sample, so replicas never double one, and a missing figure is absent. */
export class FarmGauges {
  private readonly gauges = new Map<string, Gauge>();
  private shown: FarmStatus | undefined;

  constructor(registry: Registry) {
    for (const [name, spec] of Object.entries(FARM_GAUGES))
      this.gauges.set(name, new Gauge<string>({ ...spec, registers: [registry] }));
    this.clear();
  }

  show(status: FarmStatus | undefined): void {
    if (status === this.shown) return;
    this.shown = status;
    this.clear();
    if (!status) return;
    this.showStreams(status);
    this.set('incomingWaiting', {}, status.incoming?.waiting);
    this.set('incomingOldest', {}, status.incoming?.oldestSeconds);
    this.set('lost', {}, status.lost?.total);
    this.set('storageUsed', {}, status.storage?.usedBytes);
    this.set('storageLimit', {}, status.storage?.limitBytes);
    for (const [reason, jobs] of Object.entries(status.deadLetters?.byReason ?? {}))
      this.set('deadLetters', { reason }, jobs);
    for (const alarm of ALARM_NAMES) {
      const readable = status.streams.filter(({ waiting }) => waiting !== undefined).map(({ name }) => name);
      for (const stream of ALARMS[alarm].perStream ? readable : status.incoming ? [''] : [])
        this.set('alarm', { stream, alarm }, 0);
    }
    for (const { alarm, stream = '' } of status.alarms) this.set('alarm', { stream, alarm }, 1);
  }

  private showStreams({ streams }: FarmStatus): void {
    for (const { name: stream, priorities = {}, running, workers, slots, paused } of streams) {
      this.set('running', { stream }, running);
      this.set('workers', { stream }, workers);
      this.set('slots', { stream }, slots);
      this.set('paused', { stream }, paused === undefined ? undefined : Number(paused));
      for (const [priority, counts] of Object.entries(priorities)) {
        this.set('waiting', { stream, priority }, counts.waiting);
        this.set('runningByPriority', { stream, priority }, counts.running);
        this.set('held', { stream, priority }, counts.held);
        this.set('retrying', { stream, priority }, counts.retrying);
        this.set('oldest', { stream, priority }, counts.oldestSeconds);
      }
    }
  }

  private set(name: Name, labels: Record<string, string>, value: number | undefined): void {
    if (value !== undefined) this.gauges.get(name)?.set(labels, value);
  }

  private clear(): void {
    for (const gauge of this.gauges.values()) {
      gauge.reset();
      // A gauge with no labels resets to zero.
      gauge.remove({});
    }
  }
}
