import { isOpen, type JobRecord } from '../job/record.ts';

/** A change to the tables, or to what the lifecycle makes of an event, needs a new number. The index is then rebuilt. */
export const INDEX_VERSION = 5;

/** Which records the supervisor must keep an eye on. */
export const WATCH = { none: 0, stored: 1, lost: 2, cutOff: 3 } as const;

export function watchOf({ state, stored, superseded }: JobRecord): number {
  if (stored) return WATCH.stored;
  if (state === 'lost') return superseded ? WATCH.none : WATCH.lost;
  return isOpen(state) ? WATCH.cutOff : WATCH.none;
}

/**
 * `base` is the event without which a record cannot be rebuilt, and `last` the newest that changed it. `early` has
 * workers' events that came before the word of where their job lies. `turn` is set only while a job waits for it.
 * `facts` has what selectors read of each job's body, and `names` the keys that were seen there.
 */
export const SCHEMA = `
CREATE TABLE jobs (
  seq INTEGER, time TEXT, id TEXT, stream TEXT, shelf TEXT, place INTEGER, state TEXT, watch INTEGER,
  accepted INTEGER, digest TEXT, turn TEXT, wish TEXT, base INTEGER, last INTEGER, record TEXT, PRIMARY KEY (seq, time)
) WITHOUT ROWID;
CREATE INDEX by_id ON jobs (id);
CREATE INDEX by_base ON jobs (base);
CREATE INDEX by_place ON jobs (stream, shelf, place) WHERE watch > 0;
CREATE INDEX by_age ON jobs (stream, shelf, state, accepted) WHERE watch > 0;
CREATE INDEX by_digest ON jobs (digest, accepted) WHERE digest IS NOT NULL;
CREATE INDEX open_repeats ON jobs (watch) WHERE digest IS NOT NULL AND watch = 1;
CREATE INDEX by_turn ON jobs (stream, shelf, turn, seq) WHERE turn IS NOT NULL;
CREATE INDEX by_wish ON jobs (stream, state) WHERE wish IS NOT NULL;
CREATE TABLE facts (seq INTEGER, time TEXT, json TEXT, PRIMARY KEY (seq, time)) WITHOUT ROWID;
CREATE TABLE names (name TEXT, type TEXT, PRIMARY KEY (name, type)) WITHOUT ROWID;
CREATE TABLE facts_cursor (source TEXT, seq INTEGER);
INSERT INTO facts_cursor VALUES ('', 0);
CREATE TABLE early (ticket TEXT, stream TEXT, place INTEGER, position INTEGER, at INTEGER, event TEXT);
CREATE INDEX early_by_ticket ON early (ticket);
CREATE TABLE cursor (created TEXT, seq INTEGER, time TEXT);
INSERT INTO cursor VALUES ('', 0, '');
PRAGMA user_version = ${INDEX_VERSION};`;
