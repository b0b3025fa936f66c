import { findNatsServer } from '../../src/embedded/find-server.ts';
import { buildFirstRelease } from './release.ts';
import { fetchPrometheus } from './tools.ts';

export async function setup() {
  process.env.NATS_SERVER_BIN = await findNatsServer(console.error);
  buildFirstRelease();
  await fetchPrometheus().catch((error) => console.error(`Tests that need Prometheus are skipped: ${error.message}`));
}
