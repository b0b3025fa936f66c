import type { Broker } from '../farm/broker.ts';
import { FarmError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { isOpen } from '../job/record.ts';
import type { Submission } from '../records/questions.ts';
import { sleep, Turns } from '../system/async.ts';
import type { Confirmed, ConfirmedPublisher, Stored } from './confirmed.ts';
import { type Draft, repeatOf } from './draft.ts';

/** Long enough for a standby to take the lead. */
const ROUTER_BACK_WITHIN_MS = 6000;

/** What became of one job that was handed to the broker. */
export interface Kept extends Stored {
  /** For a duplicate, the job that stands for it, if a router has said. */
  first?: Submission;
}

/** What the jobs of one call share. */
export interface Batch {
  hasKey: boolean;
  /** The lowest sequence at which one of them was stored. A duplicate of that or a later job is of the same batch. */
  firstSeq: number;
}

const cannotTell = (): Error =>
  new FarmError(
    'The same job was accepted before, and no router answers to say whether it has ended. Start one, or send it anew with --again.',
  );

/**
 * Stores jobs so that each is a duplicate only while the same job is open. The broker knows a job by its digest for
 * `duplicate_window`, whatever became of it. So the router is asked about each duplicate, and one that has ended is sent again
 * under an id that derives from it.
 */
export class Duplicates {
  private readonly broker: Broker;
  private readonly publisher: ConfirmedPublisher;
  /** Jobs that are sent again keep their order. */
  private readonly turns = new Turns();

  constructor(broker: Broker, publisher: ConfirmedPublisher) {
    this.broker = broker;
    this.publisher = publisher;
  }

  /** The broker may have forgotten a digest while its repeat is open. These must not be sent. */
  async openRepeats(drafts: Draft[]): Promise<Map<Draft, Submission>> {
    const found = await this.ask(
      drafts.map(({ digest }) => [0, digest]),
      false,
    );
    return new Map(
      drafts.flatMap((draft, index) => (found?.[index] && isOpen(found[index].state) ? [[draft, found[index]]] : [])),
    );
  }

  async store(drafts: Draft[], batch: Batch, hasRouter: boolean): Promise<(Kept | Error)[]> {
    const sentAt = performance.now();
    const results: (Confirmed | Kept | Error)[] = await this.publisher.publishAll(drafts.map(({ job }) => job));
    const doubtful = (): number[] => {
      const found: number[] = [];
      for (const [index, result] of results.entries()) {
        if (result instanceof Error || !('wasResent' in result)) continue;
        if (result.duplicate) found.push(index);
        else batch.firstSeq = Math.min(batch.firstSeq, result.seq);
      }
      return found;
    };
    if (doubtful().length === 0) return results;
    return this.turns.take(async () => {
      for (let open = doubtful(); open.length > 0; open = doubtful()) {
        const jobs = open.map((index) => ({
          index,
          draft: drafts[index] as Draft,
          confirmed: results[index] as Confirmed,
        }));
        const found = await this.ask(
          jobs.map(({ draft, confirmed }) => [confirmed.seq, draft.digest]),
          hasRouter,
        );
        const again: { index: number; job: JobBytes }[] = [];
        for (const [at, { index, draft, confirmed }] of jobs.entries()) {
          const first = found?.[at] ?? undefined;
          const verdict = judge(confirmed, first, batch, performance.now() - sentAt);
          if (verdict) results[index] = verdict;
          else again.push({ index, job: repeatOf(draft, first?.seq ?? confirmed.seq) });
        }
        const answers = await this.publisher.publishAll(again.map(({ job }) => job));
        for (const [at, { index }] of again.entries()) results[index] = answers[at] as Confirmed | Error;
      }
      return results;
    });
  }

  private async ask(jobs: [number, string][], isPatient: boolean): Promise<(Submission | null)[] | undefined> {
    const { broker } = this;
    for (const until = performance.now() + ROUTER_BACK_WITHIN_MS; ; await sleep(100)) {
      const answer = await broker.ask<(Submission | null)[]>(broker.names.ask('states'), { jobs }, 20_000);
      if (answer || !isPatient || performance.now() > until) return answer;
    }
  }
}

/** What a duplicate amounts to. Undefined when it is to be sent again. */
export function judge(
  { seq, wasResent }: Confirmed,
  first: Submission | undefined,
  batch: Batch,
  sentMsAgo: number,
): Kept | Error | undefined {
  if (wasResent && (!first || first.ageMs <= sentMsAgo)) return { seq: first?.seq ?? seq, duplicate: false };
  const newest = first?.seq ?? seq;
  if (batch.hasKey || newest >= batch.firstSeq || (first && isOpen(first.state)))
    return { seq: newest, duplicate: true, first };
  return first ? undefined : cannotTell();
}
