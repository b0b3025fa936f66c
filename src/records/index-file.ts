import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { INDEX_VERSION, SCHEMA } from './index-schema.ts';

const SQLITE_BUSY = 5;
const MOST_ROUTERS = 64;

function open(path: string): DatabaseSync {
  const database = new DatabaseSync(path);
  try {
    database.exec('PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL');
    database.exec('PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 4000; BEGIN EXCLUSIVE');
    const version = database.prepare('PRAGMA user_version').get()?.user_version;
    if (version === 0) database.exec(SCHEMA);
    else if (version !== INDEX_VERSION) throw new Error('it is of another version');
    database.exec('COMMIT');
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

export function openInMemory(): DatabaseSync {
  return open(':memory:');
}

/** The first file in `folder` that no other router has open. One that cannot be read, or with `afresh`, is replaced. */
export function openIndexFile(folder: string, name: string, afresh: boolean): DatabaseSync {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (let number = 1; number <= MOST_ROUTERS; number++) {
    const path = join(folder, `${name}-${number}.sqlite`);
    try {
      const database = open(path);
      if (!afresh) return database;
      database.close();
    } catch (error) {
      if ((error as { errcode?: number }).errcode === SQLITE_BUSY) continue;
    }
    for (const suffix of ['', '-wal']) rmSync(path + suffix, { force: true });
    return open(path);
  }
  throw new Error(`${MOST_ROUTERS} other routers use it`);
}
