import { setImmediate as nextTurn } from 'node:timers/promises';
import { UsageError } from '../job/errors.ts';
import { acceptedMillisOf, incomingSeqOf } from '../job/message.ts';
import { shelfOf } from '../job/priority.ts';
import { isOpen, type JobRecord } from '../job/record.ts';
import { FilterNames, type JobFacts } from '../rules/selection.ts';
import { grouped } from '../text/text.ts';
import type { Filter, Group, Listed, Paging, Surroundings } from './filter.ts';
import { type Bounds, Candidates } from './index-candidates.ts';
import type { IndexFacts } from './index-facts.ts';
import { type IndexTable } from './index-table.ts';

const MOST_GROUPS = 2000;

const byTicket = (a: string, b: string): number => incomingSeqOf(a) - incomingSeqOf(b) || Number(a > b) - Number(a < b);

/** The jobs that pass one filter. SQL only narrows them down, and the selector itself has the last word. */
export class IndexSelection {
  private readonly table: IndexTable;
  private readonly facts: IndexFacts;
  private readonly filter: Filter;
  private readonly around: Surroundings;
  private readonly names: FilterNames;
  private readonly selector: ReturnType<FilterNames['compile']> | undefined;
  private readonly shown: string[];

  constructor(table: IndexTable, facts: IndexFacts, filter: Filter, around: Surroundings, named: string[] = []) {
    [this.table, this.facts, this.filter, this.around] = [table, facts, filter, around];
    this.names = new FilterNames(around.fields, facts.seen);
    this.selector = filter.where === undefined ? undefined : this.names.compile(filter.where);
    for (const name of named) this.names.check(name, '--group-by');
    this.shown =
      named.length > 0 ? named : (this.selector?.condition.fields.filter((name) => this.names.keyOf(name)) ?? []);
  }

  async page({ limit, ...bounds }: Paging): Promise<Listed[]> {
    const page: Listed[] = [];
    await this.visit(bounds, (job) => page.push(job) < limit);
    return page;
  }

  async count(): Promise<number> {
    let jobs = 0;
    await this.visit({}, () => ++jobs > 0);
    return jobs;
  }

  /** A job that has been replayed counts once, as its replay. */
  async groups(): Promise<Group[]> {
    const { now, slots } = this.around;
    const groups = new Map<string, Group & { doneMs: number; timed: number; left: number; streams: Set<string> }>();
    await this.visit({}, ({ record, values }) => {
      if (record.replayedAs) return true;
      const key = Object.values(values).join('\0');
      if (groups.size === MOST_GROUPS && !groups.has(key))
        throw new UsageError(
          `That makes more than ${grouped(MOST_GROUPS)} groups. Narrow the filter, or group by less.`,
        );
      const group = groups.getOrInsertComputed(key, () => ({
        values,
        states: {},
        total: 0,
        ranSeconds: 0,
        doneMs: 0,
        timed: 0,
        left: 0,
        streams: new Set(),
      }));
      const { state, attempts, progress = 0, stream = '' } = record;
      group.total++;
      group.states[state] = (group.states[state] ?? 0) + 1;
      for (const { startedAt, endedAt = now, outcome } of attempts) {
        group.ranSeconds += (endedAt - startedAt) / 1000;
        if (outcome === 'done') [group.doneMs, group.timed] = [group.doneMs + endedAt - startedAt, group.timed + 1];
      }
      if (isOpen(state)) group.left += 1 - progress;
      if (isOpen(state)) group.streams.add(stream);
      return true;
    });
    const finished = [...groups.values()].map(({ doneMs, timed, left, streams, ...group }) => {
      const atOnce = Math.min(
        Math.ceil(left),
        streams.values().reduce((sum, stream) => sum + (slots[stream] ?? 0), 0),
      );
      return {
        ...group,
        leftSeconds: left === 0 ? 0 : timed > 0 && atOnce > 0 ? ((doneMs / timed / 1000) * left) / atOnce : undefined,
      };
    });
    const nameOf = ({ values }: Group): string => Object.values(values).join(' ');
    return finished.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), 'en', { numeric: true }));
  }

  /** Gives `visitor` each job in order, for as long as it returns true. */
  private async visit(bounds: Bounds, visitor: (job: Listed) => boolean): Promise<void> {
    const { after, oldestFirst, through = Infinity } = bounds;
    const direction = oldestFirst ? 1 : -1;
    const unrouted = this.around.unrouted
      .filter(
        ({ ticket }) =>
          (!after || byTicket(ticket, after) * direction > 0) &&
          incomingSeqOf(ticket) <= through &&
          !this.table.get(ticket),
      )
      .toSorted((a, b) => byTicket(b.ticket, a.ticket) * direction);
    // One that has got its record since the visit began comes as that.
    const visitUnrouted = (upTo?: string): boolean => {
      for (
        let next;
        (next = unrouted.at(-1)) && (!upTo || byTicket(next.ticket, upTo) * direction <= 0);
        unrouted.pop()
      )
        if (next.ticket !== upTo && !this.passed(next, this.facts.of(next.ticket)).every(visitor)) return false;
      return true;
    };
    for (const slice of this.candidates().slices(bounds)) {
      for (const [json, facts] of slice) {
        const record = JSON.parse(json) as JobRecord;
        if (!visitUnrouted(record.ticket) || !this.passed(record, facts).every(visitor)) return;
      }
      await nextTurn();
    }
    visitUnrouted();
  }

  private passed(stored: JobRecord, json: string | null | undefined): Listed[] {
    const { ids, states, streams, reasons, since = 0 } = this.filter;
    const isHandedOut =
      stored.state === 'waiting' &&
      (stored.seq ?? 0) <= (this.around.handedOut[`${stored.stream} ${shelfOf(stored)}`] ?? -1);
    const record: JobRecord = isHandedOut ? { ...stored, state: 'running' } : stored;
    const { id, state, stream, route, reason, detail, ticket } = record;
    if (
      (states && !states.includes(state)) ||
      (streams && !streams.includes(stream ?? '')) ||
      (reasons && !(reason && reasons.includes(reason)))
    )
      return [];
    if (
      (since > 0 && acceptedMillisOf(ticket) < since) ||
      (ids && state === 'not-routed' && !ids.some((wanted) => wanted.normalize() === id.normalize()))
    )
      return [];
    if (!this.selector && this.shown.length === 0) return [{ record, values: {} }];
    const facts = JSON.parse(json ?? '{}') as JobFacts;
    const from = state === 'dead' ? (stream ?? this.around.incoming) : undefined;
    const own = {
      id: id.normalize(),
      state,
      stream,
      priority: record.wish ?? record.priority,
      route,
      host: record.attempts.at(-1)?.host,
      from,
      reason,
      detail,
    };
    if (this.selector && !this.selector.matches(own, facts)) return [];
    return [
      {
        record,
        values: Object.fromEntries(this.shown.map((name) => [name, this.names.valueOf(name, own, facts) ?? null])),
      },
    ];
  }

  private candidates(): Candidates {
    const { filter, names, selector } = this;
    return new Candidates(this.table, this.facts, {
      filter,
      logic: selector?.condition.logic ?? true,
      needsFacts: [...(selector?.condition.fields ?? []), ...this.shown].some((name) => names.keyOf(name)),
      comparableKey(name) {
        const [key, type] = [names.keyOf(name), selector?.types.get(name)];
        return key && type && names.isOnly(key, type) && /^[\w$]+$/.test(key) ? key : undefined;
      },
    });
  }
}
