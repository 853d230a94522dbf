"""A loopback proxy that refuses, drops or blackholes connections on command."""

import asyncio
import contextlib
import socket
import struct
import threading

from daemons import HOST


def cut(writer):
    """Closes with a reset, as a host with no such connection would."""
    if not writer.is_closing():
        no_linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
    writer.transport.abort()


class Link:
    """One client's connection."""

    def __init__(self, client):
        self.client = client
        self.stranded = False
        self.task = asyncio.current_task()


class Proxy:
    """Stands before `server` on `port`, inside a `with` block. `run.py` lists the commands."""

    def __init__(self, server):
        self.server = server
        self.links = set()
        self.attempts = 0
        self.refusing = False

    def __enter__(self):
        self.listener = socket.create_server((HOST, 0))
        self.control_listener = socket.create_server((HOST, 0))
        self.port = self.listener.getsockname()[1]
        self.control_port = self.control_listener.getsockname()[1]
        self.loop = asyncio.new_event_loop()
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.finished = asyncio.Event()
        self.thread = threading.Thread(target=self.loop.run_until_complete, args=[self.serve()])
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self.finished.set)
        self.thread.join()
        self.loop.close()

    async def serve(self):
        relays = await asyncio.start_server(self.relay, sock=self.listener, backlog=1024)
        controls = await asyncio.start_server(self.control, sock=self.control_listener)
        await self.finished.wait()
        relays.close()
        controls.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def relay(self, from_client, to_client):
        self.attempts += 1
        if self.refusing:
            return cut(to_client)
        link = Link(to_client)
        self.links.add(link)
        try:
            await self.clearance(link)
            from_server, to_server = await asyncio.open_connection(HOST, self.server.port)
            await asyncio.gather(
                self.pump(link, from_client, to_server), self.pump(link, from_server, to_client)
            )
        except (OSError, asyncio.CancelledError):
            cut(to_client)
        finally:
            self.links.remove(link)

    async def clearance(self, link):
        await self.flowing.wait()
        if link.stranded:
            await asyncio.Event().wait()

    async def pump(self, link, source, sink):
        with contextlib.closing(sink):
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    await self.clearance(link)
                    sink.write(data)
                    await sink.drain()
            # A black hole swallows the goodbye too.
            await self.clearance(link)

    async def control(self, commands, answers):
        with contextlib.closing(answers), contextlib.suppress(OSError, asyncio.CancelledError):
            async for line in commands:
                answers.write(f"{await self.obey(line.decode().strip())}\n".encode())

    async def obey(self, command):
        match command:
            case "pass" | "refuse":
                self.refusing = command == "refuse"
                self.flowing.set()
            case "blackhole":
                self.refusing = False
                self.flowing.clear()
            case "strand":
                for link in self.links:
                    link.stranded = True
            case "drop":
                for link in self.links:
                    cut(link.client)
                    link.task.cancel()
                await asyncio.sleep(0)  # the sockets close on the loop's next turn
            case "stop" | "start" | "restart":
                await asyncio.to_thread(getattr(self.server, command))
            case _ if command.startswith("sql "):
                await asyncio.to_thread(self.server.sql, command.removeprefix("sql "))
            case "attempts":
                attempts, self.attempts = self.attempts, 0
                return attempts
            case _:
                return f"error: no command {command!r}"
        return "ok"


def tell(control_port, *commands):
    """Gives a proxy these commands in turn, and returns its last answer."""
    with socket.create_connection((HOST, control_port)) as link, link.makefile("rw") as lines:
        for command in commands:
            print(command, file=lines, flush=True)
            answer = lines.readline().strip()
            if not answer or answer.startswith("error"):
                raise RuntimeError(f"the proxy did not {command}: {answer}")
    return answer
