/** PostgreSQL's CancelRequest, which takes a connection of its own. pg's has no TLS and no end to await. */
import { once } from 'node:events';
import net from 'node:net';
import { addAbortSignal, type Duplex } from 'node:stream';
import tls from 'node:tls';

export interface Backend {
  host: string;
  port: number;
  ssl: boolean | tls.ConnectionOptions;
  sslNegotiation?: string;
  processID: number;
  secretKey: number;
}

const SSL_REQUEST = 80877103;
const CANCEL_REQUEST = 80877102;

function packet(...words: number[]): Buffer {
  const bytes = Buffer.alloc(4 * (words.length + 1));
  [bytes.length, ...words].forEach((word, index) => bytes.writeInt32BE(word, 4 * index));
  return bytes;
}

async function secure(socket: net.Socket, { host, ssl, sslNegotiation }: Backend): Promise<Duplex> {
  if (sslNegotiation !== 'direct') {
    socket.write(packet(SSL_REQUEST));
    if (String(await once(socket, 'data')) !== 'S') throw new Error('the server refused TLS');
  }
  const given: tls.ConnectionOptions = Object(ssl);
  const name = net.isIP(host) ? {} : { servername: host };
  // pg hides the key from a spread.
  return tls.connect({
    host,
    ...given,
    key: given.key,
    ...name,
    ALPNProtocols: ['postgresql'],
    socket,
  });
}

/** Returns a function that cancels what runs on `original`. It resolves whether or not it got through. */
export function canceller(
  backend: Backend,
  original: Duplex & { remoteAddress?: string; remotePort?: number; encrypted?: boolean },
  makeStream: (() => Duplex | undefined) | undefined,
): ((signal: AbortSignal) => Promise<void>) | undefined {
  const { host, port, ssl, processID, secretKey } = backend;
  // By address, since the name may also stand for other servers.
  const peer = makeStream ? [port, host] : [original.remotePort, original.remoteAddress];
  const address = host.startsWith('/') ? [`${host}/.s.PGSQL.${port}`] : peer;
  // Only whoever made such a stream knows the way to its server.
  if (!address[0] || (original.encrypted && !ssl && !makeStream)) return undefined;

  return async (signal) => {
    const socket = (makeStream?.() ?? new net.Socket()) as net.Socket;
    const closed = new Promise((resolve) => addAbortSignal(signal, socket).on('close', resolve));
    const giveUp = (): void => void socket.destroy();
    const send = async (): Promise<void> => {
      socket.connect(...(address as [string]));
      await once(socket, 'connect');
      const stream = ssl ? await secure(socket, backend) : socket;
      // The server hangs up once it has passed the request on.
      stream
        .on('error', giveUp)
        .resume()
        .write(packet(CANCEL_REQUEST, processID, secretKey));
    };
    socket.on('error', giveUp);
    send().catch(giveUp);
    await closed;
  };
}
