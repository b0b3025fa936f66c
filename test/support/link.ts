import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** A way to a port on loopback that delays everything by `oneWayMs`. */
export async function slowLink(port: number, oneWayMs: number) {
  const sockets: Socket[] = [];
  const pass = (from: Socket, to: Socket) => {
    sockets.push(from);
    from.on('data', (bytes) => setTimeout(() => to.write(bytes), oneWayMs));
    from.on('error', () => {}).on('close', () => setTimeout(() => to.destroy(), oneWayMs));
  };
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    pass(near, far);
    pass(far, near);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { url: `nats://127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}
