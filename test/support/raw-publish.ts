import { once } from 'node:events';
import { createConnection } from 'node:net';
import type { TestFarm } from './farm.ts';

/** Publishes a header block that no client library would send. `lines` is latin1. */
export async function publishRaw(farm: TestFarm, lines: string, body: string) {
  const block = `NATS/1.0\r\n${lines}\r\n`;
  const socket = createConnection(farm.server.port, '127.0.0.1');
  const hpub = `HPUB render.incoming ${block.length} ${block.length + body.length}\r\n${block}${body}\r\n`;
  socket.write(`CONNECT {"headers":true,"verbose":false}\r\n${hpub}PING\r\n`, 'latin1');
  while (!String((await once(socket, 'data'))[0]).includes('PONG'));
  socket.destroy();
  return block;
}

export async function storedBytes(farm: TestFarm, stream: string, query: object) {
  const { message } = (await farm.nc.request(`$JS.API.STREAM.MSG.GET.${stream}`, JSON.stringify(query))).json<any>();
  return {
    header: Buffer.from(message.hdrs ?? '', 'base64').toString('latin1'),
    body: Buffer.from(message.data ?? '', 'base64'),
  };
}
