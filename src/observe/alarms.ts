import { DRIFT_REPORTED_MS } from '../farm/provision.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { count, duration, listOf, size } from '../text/text.ts';
import { actionFor, ALARM_NAMES } from './alarm-catalog.ts';
import type { Alarm, AlarmName, FarmStatus, StreamStatus } from './status.ts';

const STALLED_MS = 10_000;
const NEARLY_FULL = 0.85;

/** A message while it fires, false while it does not, and undefined when its figures could not be read. */
export type Finding = string | false | undefined;

/** What only the lead knows. */
export interface Findings {
  drift: Map<string, string>;
  intake: Finding;
}

const keyOf = (alarm: AlarmName, stream?: string): string => `${alarm} ${stream}`;

export interface AlarmChanges {
  fired: Alarm[];
  cleared: Alarm[];
}

/** The one place where alarms are evaluated. It remembers how long each condition has lasted. */
export class AlarmWatch {
  private firing = new Map<string, Alarm>();
  private since = new Map<string, number>();
  private lasting = new Map<string, number>();
  private inherited = new Set<string>();
  private driftInheritedUntil = 0;
  private readonly firstSight: boolean;

  /** `firstSight` is for a single look, in which a condition is taken to be as old as its oldest job. */
  constructor(firstSight = false) {
    this.firstSight = firstSight;
  }

  /** Takes over the last lead's alarms, whose conditions have lasted long enough already. */
  inherit(alarms: Alarm[], now: number): void {
    this.firing = new Map(alarms.map((alarm) => [keyOf(alarm.alarm, alarm.stream), alarm]));
    this.inherited = new Set(this.firing.keys());
    const drift = this.firing.get(keyOf('drift'));
    if (drift) this.driftInheritedUntil = performance.now() + Date.parse(drift.since) + DRIFT_REPORTED_MS - now;
  }

  /** Fills in `status.alarms`. An alarm whose figures are missing stays as it was. */
  evaluate(status: FarmStatus, settings: Record<string, StreamSettings>, { drift, intake }: Findings): AlarmChanges {
    const [before, streams] = [this.firing, new Map(status.streams.map((stream) => [stream.name, stream]))];
    [this.firing, this.since, this.lasting] = [new Map<string, Alarm>(), this.lasting, new Map<string, number>()];
    const set = (alarm: AlarmName, stream: string | undefined, message: Finding): void => {
      const key = keyOf(alarm, stream);
      const earlier = before.get(key);
      const action = actionFor(alarm, streams.get(stream ?? ''), status.namespace);
      const next =
        message === undefined
          ? earlier
          : message && { alarm, stream, message, action, since: earlier?.since ?? status.time };
      if (next) this.firing.set(key, next);
    };
    for (const stream of status.streams) {
      const findings = this.ofStream(stream, settings[stream.name]?.alarms.noWorkersMs ?? 0);
      for (const alarm of ['no-workers', 'sick-worker', 'oldest', 'depth'] as const)
        set(alarm, stream.name, findings?.[alarm]);
    }
    set('intake-failed', undefined, intake);
    set('routing-stalled', undefined, this.stalled(status));
    set('lost-jobs', undefined, lostJobs(status));
    set('dead-letters', undefined, deadLetters(status));
    set('reload-failed', undefined, reloadFailed(status));
    set('storage', undefined, storage(status));
    const isDriftInherited = performance.now() < this.driftInheritedUntil;
    set(
      'drift',
      undefined,
      drift.size > 0 ? [...drift.values()].slice(0, 5).join(' ') : isDriftInherited ? undefined : false,
    );
    if (status.incoming && status.streams.every(({ waiting }) => waiting !== undefined)) this.inherited.clear();

    status.alarms = [...this.firing.values()].toSorted(
      (a, b) => ALARM_NAMES.indexOf(a.alarm) - ALARM_NAMES.indexOf(b.alarm),
    );
    const absentFrom = (other: Map<string, Alarm>, all: Map<string, Alarm>): Alarm[] =>
      [...all].flatMap(([key, alarm]) => (other.has(key) ? [] : alarm));
    return { fired: absentFrom(before, this.firing), cleared: absentFrom(this.firing, before) };
  }

  /** For how many milliseconds this has been said at every evaluation. */
  private lasted(condition: string, alarm: string, oldestSeconds = 0): number {
    const head = this.inherited.has(alarm) ? Infinity : this.firstSight ? oldestSeconds * 1000 : 0;
    const since = this.since.get(condition) ?? performance.now() - head;
    this.lasting.set(condition, since);
    return performance.now() - since;
  }

  private ofStream(
    stream: StreamStatus,
    noWorkersMs: number,
  ): Record<'no-workers' | 'sick-worker' | 'oldest' | 'depth', Finding> | undefined {
    const { name, waiting, retrying = 0, oldestSeconds = 0, workers, paused, thresholds } = stream;
    if (waiting === undefined) return undefined;
    const depth = waiting + retrying;
    const unserved =
      depth > 0 &&
      workers === 0 &&
      !paused &&
      this.lasted(`unserved ${name}`, keyOf('no-workers', name), oldestSeconds) >= noWorkersMs;
    const pool = paused ? 'It is paused.' : `It has ${count(workers ?? 0, 'worker')}.`;
    const sick = Object.entries(stream.sick ?? {});
    return {
      'sick-worker':
        sick.length > 0 &&
        `Benched in ${name}: ${listOf(
          sick.map(([host]) => host),
          5,
        )}. The last failure: ${sick[0]?.[1]}`,
      'no-workers':
        unserved &&
        `${name} has ${count(depth, 'job')} waiting and no worker. The oldest has waited ${duration(oldestSeconds)}.`,
      oldest:
        oldestSeconds > thresholds.oldestSeconds &&
        `A job has waited ${duration(oldestSeconds)} in ${name}, over the limit of ${duration(thresholds.oldestSeconds)}. ${pool}`,
      depth:
        depth > thresholds.depth &&
        `${name} has ${count(depth, 'job')} waiting, over the limit of ${thresholds.depth}. ${pool}`,
    };
  }

  private stalled({ incoming, routers }: FarmStatus): Finding {
    if (!incoming)
      return this.lasted('unreadable', keyOf('routing-stalled')) >= STALLED_MS
        ? 'The router cannot read the incoming stream from the broker.'
        : undefined;
    const { waiting, oldestSeconds, routedThrough, held } = incoming;
    if (!routers.some(({ lead }) => lead)) return `No router is routing. Jobs waiting for one: ${waiting}.`;
    if (
      oldestSeconds === 0 ||
      this.lasted(`stuck at ${routedThrough}`, keyOf('routing-stalled'), oldestSeconds) < STALLED_MS
    )
      return false;
    const refusals = Object.entries(held).map(([stream, why]) => ` ${stream} refuses jobs: ${why}.`);
    return `A job has waited ${duration(oldestSeconds)} to be routed.${refusals.slice(0, 5).join('')}`;
  }
}

function deadLetters({ deadLetters: letters }: FarmStatus): Finding {
  const reasons = Object.entries(letters?.byReason ?? {}).flatMap(([reason, jobs]) =>
    jobs > 0 ? `${jobs} ${reason}` : [],
  );
  return (
    letters && letters.total > 0 && `The dead-letter stream holds ${count(letters.total, 'job')}: ${listOf(reasons)}.`
  );
}

function lostJobs({ lost }: FarmStatus): Finding {
  return lost && lost.total > 0 && `${count(lost.total, 'job')} left a stream with no sign that a worker finished.`;
}

function reloadFailed({ routers }: FarmStatus): Finding {
  const failing = routers.filter(({ problem }) => problem !== undefined);
  const hosts = listOf([...new Set(failing.map(({ host }) => host))]);
  return (
    failing.length > 0 && `The routes file on ${hosts} is refused: ${failing[0]?.problem?.split('\n', 1).join('')}`
  );
}

function storage({ storage: fullest, incoming }: FarmStatus): Finding {
  if (!fullest) return incoming && false;
  const { what, usedBytes, limitBytes } = fullest;
  return (
    usedBytes >= limitBytes * NEARLY_FULL &&
    `${size(usedBytes)} of ${size(limitBytes)} is used in ${what}. When it is full, new jobs are refused.`
  );
}
