import { homedir } from 'node:os';
import { join } from 'node:path';

/** This user's cache. Everything in it can be deleted. */
export function cacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'render-router');
}
