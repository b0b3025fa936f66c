/** The thread on which the lead keeps its index, so that no query delays a forward. */
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../job/errors.ts';
import type { FromIndex, IndexPlace, ToIndex } from './index-client.ts';
import { openIndexFile, openInMemory } from './index-file.ts';
import { JobIndex } from './job-index.ts';

const SELECTIONS = new Set(['select', 'count', 'groups']);
const SQLITE_ERROR = 1;

const { folder, name, afresh } = workerData as IndexPlace;
const post = (message: FromIndex): void => parentPort?.postMessage(message);

function openIndex(): JobIndex {
  try {
    return new JobIndex(folder === undefined ? openInMemory() : openIndexFile(folder, name, afresh));
  } catch (error) {
    post({ notOnDisk: messageOf(error) });
    return new JobIndex(openInMemory());
  }
}

const index = openIndex();

// An error that is not the asker's ends the thread, and its client starts another on a new index.
async function answer({ id, method, values }: ToIndex): Promise<void> {
  try {
    post({ id, answer: await Reflect.apply(index[method], index, values) });
  } catch (error) {
    // A selection is its asker's own text, so only a failing store is the index's fault.
    const isTheAskers =
      SELECTIONS.has(method) && ((error as { errcode?: number }).errcode ?? SQLITE_ERROR) === SQLITE_ERROR;
    if (!isTheAskers) throw error;
    post({ id, misuse: messageOf(error) });
  }
  // This also ends any selection that is under way.
  if (method === 'close') process.exit();
}

parentPort?.on('message', (call: ToIndex) => void answer(call));
