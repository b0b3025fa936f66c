import { setImmediate as nextTurn } from 'node:timers/promises';
import { Broker } from '../farm/broker.ts';
import type { Question } from '../job/names.ts';
import { explained, PermissionError } from '../nats/errors.ts';

/** Runs an operation on a user's connection. A refused permission ends it at once, where it would otherwise time out. */
export async function asUser<Result>(broker: Broker, task: () => Promise<Result>): Promise<Result> {
  const { promise: refusal, reject } = Promise.withResolvers<never>();
  broker.on('refused', reject);
  try {
    return await Promise.race([task(), refusal]);
  } catch (error) {
    throw explained(error);
  } finally {
    broker.off('refused', reject);
  }
}

/** What is sent is no JSON, so no router acts on it. */
async function mayAsk(broker: Broker, question: Question): Promise<boolean> {
  const subject = broker.names.ask(question);
  let isAllowed = true;
  const note = (error: PermissionError): void => void (isAllowed &&= error.subject !== subject);
  broker.on('refused', note);
  broker.nc.publish(subject, '?');
  // A refusal comes before the answer to a ping.
  await broker.nc
    .flush()
    .then(() => nextTurn())
    .finally(() => broker.off('refused', note));
  return isAllowed;
}

export interface Rights {
  mayRead: boolean;
  mayChange: boolean;
}

/** Not for use within `asUser`, since a refusal is its answer. */
export async function rightsOf(broker: Broker): Promise<Rights> {
  return { mayRead: await mayAsk(broker, 'jobs'), mayChange: await mayAsk(broker, 'control') };
}
