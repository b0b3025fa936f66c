import { findNatsServer } from '../../src/embedded/find-server.ts';

export async function setup() {
  process.env.NATS_SERVER_BIN = await findNatsServer(console.error);
}
