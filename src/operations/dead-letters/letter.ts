import { HEADER, headerValue } from '../../job/headers.ts';
import { jobIdOf, millisOf, type StoredMessage } from '../../job/message.ts';
import { lastToken } from '../../job/subject.ts';

/** What a dead letter's headers say. */
export interface Letter {
  id: string;
  /** Its sequence in the dead-letter stream. */
  seq: number;
  time: string;
  reason: string;
  detail: string;
  from: string | undefined;
  route: string | undefined;
  host: string | undefined;
}

export function reasonOf({ subject }: StoredMessage): string {
  return lastToken(subject);
}

export function letterOf(message: StoredMessage): Letter {
  const header = (name: string): string | undefined => headerValue(message.header, name);
  return {
    id: jobIdOf(message),
    seq: message.seq,
    time: new Date(millisOf(message.time)).toISOString(),
    reason: reasonOf(message),
    detail: header(HEADER.detail) ?? '',
    from: header(HEADER.from),
    route: header(HEADER.route),
    host: header(HEADER.host),
  };
}
