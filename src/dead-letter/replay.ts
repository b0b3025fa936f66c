import type { Broker } from '../broker/connect.ts';
import { fits, jobInLetter, type Outgoing } from '../broker/envelope.ts';
import { type Mover, moveJobs } from '../broker/move.ts';
import { countMoved, type Edit, type MoveTally, type Order } from '../broker/orders.ts';
import { scan } from '../broker/stored.ts';
import { HEADER, headerBlock, headerLines, headerValue } from '../job/headers.ts';
import { jobIdOf, stampOf, type StoredMessage } from '../job/message.ts';
import { readContent } from '../rules/content.ts';
import { destinationOf, type Rules } from '../rules/decide.ts';
import { edited } from './edit.ts';
import { removeLetters } from './remove.ts';

/**
 * A dead letter as a new submission under its old job id, with where `rules` would send it. Or why it must stay.
 * The message id derives from the letter alone, so however often it is replayed, it is accepted once.
 */
export async function resubmission(
  broker: Broker,
  letter: StoredMessage,
  edits: readonly Edit[],
  rules: Rules,
): Promise<Outgoing | string> {
  if (headerValue(letter.header, HEADER.lost)) return 'the job itself is lost';
  const job = await jobInLetter(broker, letter);
  const content = readContent(job);
  if (content.headers.unreadable !== undefined) return 'its headers cannot be read';
  const changed = edited(content, job.body, edits);
  if (!changed) return '--set has no place in it';
  const messageId = `replay-${stampOf(letter)}`;
  const jobId = jobIdOf(letter);
  const keptId = edits.some(({ name }) => name === 'id') ? undefined : jobId;
  const lines = headerLines({ [HEADER.messageId]: messageId, [HEADER.replayOf]: keptId }) + changed.lines;
  if (!fits(lines, changed.body, broker)) return "it is too large for the broker's limit";
  const bytes = { header: headerBlock(lines), body: changed.body };
  const { incoming: stream, submit: subject } = broker.names;
  return {
    ...bytes,
    stream,
    subject,
    jobId,
    ticket: '',
    acceptedMs: 0,
    journalSeq: 0,
    route: undefined,
    destination: destinationOf(rules.decide(bytes)),
    reason: undefined,
    overflow: undefined,
  };
}

/** The router's part of a replay. Letters that are already gone are passed over. */
export async function replayLetters(
  mover: Mover,
  { seqs, created, edits }: Extract<Order, { kind: 'replay' }>,
  rules: Rules,
): Promise<MoveTally> {
  const { broker } = mover;
  const { deadLetters } = broker.names;
  const tally: MoveTally = { moved: {}, stayed: 0, total: seqs.length };
  if ((await broker.jsm.streams.info(deadLetters)).created !== created) return tally;
  // Once a letter is gone, only the ledger tells that its job failed.
  await mover.writer.ledger.flush();
  const wanted = new Set(seqs);
  for await (const page of scan(broker, deadLetters, { from: seqs[0], to: seqs.at(-1) ?? 0 })) {
    const moves = [];
    for (const source of page.filter(({ seq }) => wanted.has(seq))) {
      const copy = await resubmission(broker, source, edits, rules);
      if (typeof copy === 'string') tally.stayed++;
      else moves.push({ source, copy });
    }
    await moveJobs(
      mover,
      deadLetters,
      moves,
      (moved) => moved.forEach(({ copy }) => countMoved(tally.moved, copy.destination)),
      (moved) =>
        removeLetters(
          broker,
          moved.map(({ source }) => source),
          page,
        ),
    );
  }
  return tally;
}
