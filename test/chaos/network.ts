import { once } from 'node:events';
import { createConnection, createServer, type Server, type Socket } from 'node:net';

/** The links between the brokers, as loopback proxies that can go silent. */
export class Network {
  private readonly listeners: Server[] = [];
  private readonly open = new Set<{ ends: number[]; sockets: Socket[] }>();
  private isolated: number | undefined;

  /** The port on which broker `from` reaches broker `to`, which listens on `port`. */
  async link(from: number, to: number, port: number) {
    const listener = createServer({ noDelay: true }, (inbound) => {
      if (this.isolated === from || this.isolated === to) return void inbound.destroy();
      const outbound = createConnection({ port, host: '127.0.0.1', noDelay: true });
      const link = { ends: [from, to], sockets: [inbound, outbound] };
      const cut = () => (this.open.delete(link), inbound.destroy(), outbound.destroy());
      this.open.add(link);
      for (const socket of link.sockets) socket.on('error', cut).on('close', cut);
      inbound.pipe(outbound).pipe(inbound);
    });
    this.listeners.push(listener);
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    return (listener.address() as { port: number }).port;
  }

  private socketsOf(node: number | undefined) {
    return [...this.open]
      .filter(({ ends }) => node === undefined || ends.includes(node))
      .flatMap(({ sockets }) => sockets);
  }

  isolate(node: number) {
    this.isolated = node;
    for (const socket of this.socketsOf(node)) socket.unpipe();
  }

  heal() {
    for (const socket of this.socketsOf(this.isolated)) socket.destroy();
    this.isolated = undefined;
  }

  close() {
    for (const listener of this.listeners) listener.close();
    for (const socket of this.socketsOf(undefined)) socket.destroy();
  }
}
