"""Drivers for PostgreSQL and MySQL. The native `Session` says what to send, and they send it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from millpond import DEFERRED, ConfigError
from millpond._native import Session
from millpond._signals import may_be_interrupt

from ._driver import Driver
from ._settings import resolved
from ._watch import Patch, Statement, noting, noting_birth

SECONDS_TO_CANCEL = 2


def require_version(package: str, version: str, least: str) -> None:
    found, needed = ([int(it) for it in re.findall(r"\d+", text)] for text in (version, least))
    if found < needed:
        raise ConfigError(f"millpond needs {package} {least} or later, and this is {version}")


class SessionDriver(Driver):
    """Each step of its session names the method that carries it out."""

    session: Session
    #: The methods through which `connect` can run a statement, by their class.
    senders: ClassVar[dict[type, Sequence[str]]]
    #: A call ended before its reply did. For drivers that cannot show this themselves.
    was_cut_short = False

    @classmethod
    def patches(cls) -> list[Patch]:
        senders = [(owner, it) for owner, names in cls.senders.items() for it in names]
        wrapped = [(owner, it, noting(cls.describe)) for owner, it in senders if it in vars(owner)]
        return [(cls.connection_type, "__init__", noting_birth), *wrapped]

    @staticmethod
    def describe(sender: Any, query: Any, *rest: Any) -> Statement:
        return query, rest[0] if rest else ()

    @classmethod
    def is_permanent(cls, error: Exception) -> bool:
        return Session.is_permanent_refusal(str(cls.error_code(error)))

    def start_postgres(self, pid: int, announced: Callable[[str], Any], tags: bool = False) -> None:
        values = [(name, announced(name)) for name in Session.announced()]
        self.session = Session.postgres(self.settings, pid, values, tags)

    def transaction(self) -> str:
        """`I` for none, `T` for an open one, and `E` for one that has failed."""
        raise NotImplementedError

    def prepared(self) -> int | None:
        """How many statements the driver has prepared, if it does that by itself."""
        return None

    @staticmethod
    def error_code(error: BaseException) -> str | None:
        return getattr(error, "sqlstate", None)

    def sift_messages(self) -> None:
        """Drops the notices and notifications that were a borrower's."""

    def keep_own_notifications(self, queue: Any, channel_of: Callable[[Any], str]) -> None:
        if queue:
            kept = [note for note in queue if self.session.listens_to(channel_of(note))]
            queue.clear()
            queue.extend(kept)

    async def open(self) -> None:
        self.note_client()
        self.session.open(self.transaction())
        await self.converse()

    async def converse(self, reply: Any = "") -> None:
        reply = await resolved(reply)
        while step := self.session.next(reply if isinstance(reply, str) else ""):
            try:
                reply = await resolved(getattr(self, step[0])(*step[1:]))
            except Exception as error:
                self.note_error(error)
                if (code := self.error_code(error)) and (explained := self.session.explain(code)):
                    raise explained from error
                raise
        self.sift_messages()

    def ask(self, sql: str) -> Any:
        return self.run(sql)

    def call_setup(self) -> Any:
        return self.apply(self.settings.setup)

    def commit(self) -> Any:
        return self.transaction() != "I" and self.run("COMMIT")

    def roll_back(self) -> Any:
        return self.transaction() != "I" and self.run("ROLLBACK")

    def ping(self) -> Any:
        return self.run("SELECT 1")

    def reset(self) -> Any:
        has_work = self.settings.resets_session or self.transaction() != "I"
        return DEFERRED if has_work and not self.session.is_in_doubt else self.finish_reset(None)

    def put_back(self) -> Any:
        self.restore_client()
        self.session.reset(self.transaction(), self.prepared())
        return self.converse()

    def note_error(self, error: BaseException) -> None:
        if code := self.error_code(error):
            self.session.note_error(code)

    def leaves_doubt(self, error: BaseException) -> bool:
        return False  # `is_busy` shows it.

    def is_busy(self) -> bool:
        return self.was_cut_short

    def is_broken(self) -> bool:
        return self.session.is_retired or self.open_socket() != self.socket

    def is_disturbed(self) -> bool:
        return self.has_hung_up() or self.transaction() != "I"

    def has_hung_up(self) -> bool:
        try:
            while self.has_input():
                if not self.take_notifications():  # Anything else is the server's goodbye.
                    return True
        except Exception as error:
            if may_be_interrupt(error):
                raise
            return True
        return False

    def take_notifications(self) -> bool:
        """Reads what has come unasked, and returns whether there were any."""
        return False
