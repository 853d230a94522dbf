"""Talking to PostgreSQL in a way that suits every driver, threaded or asyncio.

A dialogue does no I/O: it yields a script, and is sent the rows that came of it. Scripts and rows
are ASCII text, so that no encoding, quoting mode or type adapter of a borrower's can affect them.
"""

import re
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
Script = Sequence[str]
Rows = Sequence[Sequence[str]]
Dialogue = Generator[Script, Rows, T]


def converse(dialogue: Dialogue[object], run: Callable[[Script], Rows]) -> None:
    try:
        script = next(dialogue)
        while True:
            script = dialogue.send(run(script))
    except StopIteration:
        return


async def converse_async(
    dialogue: Dialogue[object], run: Callable[[Script], Awaitable[Rows]]
) -> None:
    try:
        script = next(dialogue)
        while True:
            script = dialogue.send(await run(script))
    except StopIteration:
        return


def literal(text: bytes) -> str:
    """`text` is in the server's encoding."""
    escaped = re.sub(rb"[^\w .,/-]", lambda match: b"\\x%02x" % ord(match[0]), text)
    return f"E'{escaped.decode()}'"


def identifier(name: bytes) -> str:
    """Outside ASCII, this takes the server's encoding to be UTF-8."""
    escaped = re.sub(r"\W", lambda match: f"\\+{ord(match[0]):06x}", name.decode(), flags=re.ASCII)
    return f'"{escaped}"' if escaped.encode() == name else f'U&"{escaped}"'


def select(columns: Iterable[str], source: str) -> str:
    """A query whose columns arrive as hexadecimal bytes in the server's encoding."""
    convert = "pg_catalog.convert_to(({})::text, pg_catalog.getdatabaseencoding())"
    coded = (f"pg_catalog.encode({convert.format(column)}, 'hex')" for column in columns)
    return f"SELECT {', '.join(coded)} FROM {source}"


def fetch(*queries: str) -> Dialogue[list[list[bytes]]]:
    rows = yield [" UNION ALL ".join(queries)]
    return [[bytes.fromhex(column) for column in row] for row in rows]


def do(commands: Iterable[bytes]) -> str:
    """One ASCII statement that runs commands which are in the server's encoding."""
    steps = (f"EXECUTE {literal(command)};" for command in commands)
    return f"DO $$BEGIN {' '.join(steps)} END$$"
