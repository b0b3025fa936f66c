import type { Broker } from '../broker/connect.ts';
import { locate, type Sighting } from '../broker/locate.ts';
import type { Revisions } from '../broker/revisions.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import { journalSeqOf } from '../job/message.ts';

interface End {
  outcome: string;
  detail?: string;
}

const MOST_JOBS = 1000;

/** How the job ended, or undefined if it has not. */
export function endOf(broker: Broker, sighting: Sighting): End | undefined {
  const isDead = sighting.stream === broker.names.deadLetters;
  if (sighting.where === 'cancelled') return { outcome: 'cancelled' };
  if (sighting.where === 'gone')
    return isDead ? { outcome: 'failed', detail: 'Its dead letter has been replayed or purged.' } : { outcome: 'done' };
  if (sighting.where === 'terminated')
    return { outcome: 'failed', detail: 'A client ended it with term(). Its dead letter is yet to be written.' };
  if (sighting.where === 'vanished')
    return { outcome: 'lost', detail: `${sighting.stream} has been deleted since, perhaps with the job in it.` };
  if (sighting.where !== 'stored' || !isDead) return undefined;
  const { header } = sighting.message;
  return { outcome: headerValue(header, HEADER.reason) ?? 'failed', detail: headerValue(header, HEADER.detail) };
}

/** Those of these jobs, each a sequence of the incoming stream and an id, that have ended. */
export async function endsOf(
  broker: Broker,
  revisions: Revisions,
  asked: [number, string][],
): Promise<[number, End][]> {
  const jobs = asked.slice(0, MOST_JOBS);
  const sightings = await locate(
    broker,
    revisions,
    new Set(jobs.map(([, id]) => id)),
    Math.min(...jobs.map(([seq]) => seq)),
  );
  const bySeq = new Map(sightings.map((sighting) => [journalSeqOf(sighting.ticket), sighting]));
  return jobs.flatMap(([seq, id]): [number, End][] => {
    const own = bySeq.get(seq);
    // A replay goes on as a later job with the same id.
    const wasReplayed = own?.where === 'gone' && own.stream === broker.names.deadLetters;
    const sighting = wasReplayed ? sightings.findLast((later) => later.id === id) : own;
    const end = sighting ? endOf(broker, sighting) : { outcome: 'unknown', detail: 'It is no longer in the history.' };
    return end ? [[seq, end]] : [];
  });
}
