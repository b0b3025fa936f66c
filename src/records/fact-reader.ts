import { hash } from 'node:crypto';
import type { Broker } from '../farm/broker.ts';
import { type JobBytes, stampOf, ticketOf } from '../job/message.ts';
import { getMessages, leaderInfo, scan } from '../nats/stored.ts';
import type { Farm } from '../rules/farm.ts';
import { slicesOf, Turns } from '../system/async.ts';
import { weightOf } from './destination.ts';
import type { IndexClient } from './index-client.ts';
import type { FactSource } from './index-facts.ts';

/** Reads jobs' bodies into the index. Queries do that, and in quiet times the lead does a little beforehand. */
export class FactReader {
  private readonly broker: Broker;
  private readonly index: IndexClient;
  private readonly turns = new Turns();
  private lookedBefore = 0;

  constructor(broker: Broker, index: IndexClient) {
    this.broker = broker;
    this.index = index;
  }

  read({ fields, tiers }: Farm, mostBytes = Infinity): Promise<void> {
    const { broker, index } = this;
    const farm = { fields, tiers };
    return this.turns.take(async () => {
      const { created, state } = await leaderInfo(broker, broker.names.incoming);
      const through = await index.call('factsThrough', `${created} ${hash('sha256', JSON.stringify(farm))}`);
      let [bytes, adding] = [0, Promise.resolve()];
      for await (const page of scan(broker, broker.names.incoming, { from: through + 1, to: state.last_seq })) {
        await adding;
        adding = index.call(
          'addFacts',
          page.map((job) => sourceOf(job, stampOf(job))),
          farm,
          page.at(-1)?.seq,
        );
        // It is awaited above or below.
        adding.catch(() => {});
        if ((bytes += page.reduce((sum, job) => sum + weightOf(job), 0)) > mostBytes) break;
      }
      await adding;
      if (mostBytes < Infinity || (state.first_seq <= this.lookedBefore && through > 0)) return;
      await this.readFromStreams(state.first_seq, farm);
      this.lookedBefore = state.first_seq;
    });
  }

  /** Jobs that are past the history have their bodies only where they lie. */
  private async readFromStreams(beforeSeq: number, farm: Pick<Farm, 'fields' | 'tiers'>): Promise<void> {
    const { broker, index } = this;
    const { names } = broker;
    const lacking = await index.call('lackingFacts', beforeSeq);
    for (const [stream, own] of Map.groupBy(lacking, ({ letter, stream: tier = '' }) =>
      letter === undefined ? names.tierStream(tier) : names.deadLetters,
    )) {
      for (const seqs of slicesOf(
        own
          .map(({ letter, seq = 0 }) => letter ?? seq)
          .filter(Boolean)
          .toSorted((a, b) => a - b),
        256,
      )) {
        const messages = [...(await getMessages(broker, stream, seqs)).values()];
        await index.call(
          'addFacts',
          messages.map((job) => sourceOf(job, ticketOf(job))),
          farm,
        );
      }
    }
  }
}

/** With bytes of its own: a view would take its whole buffer to the thread. */
const sourceOf = ({ header, body }: JobBytes, ticket: string): FactSource => ({
  ticket,
  header,
  body: new Uint8Array(body),
});
