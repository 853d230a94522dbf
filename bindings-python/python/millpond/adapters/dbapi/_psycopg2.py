"""psycopg2. Its C code accepts only its own classes, so we watch and guard through subclasses."""

from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any, ClassVar

import psycopg2
from psycopg2 import extensions, sql

from ._handles import guarded, remembered, unwrap
from ._session import SessionDriver, require_version
from ._watch import Patch, Statement, noting, noting_birth, statements_of

_STATES = {
    extensions.TRANSACTION_STATUS_IDLE: "I",
    extensions.TRANSACTION_STATUS_INTRANS: "T",
    extensions.TRANSACTION_STATUS_INERROR: "E",
}
_SENDERS = ("execute", "executemany", "callproc", "copy_from", "copy_to", "copy_expert")
_NAMED_SENDERS = (*_SENDERS, "fetchone", "fetchmany", "fetchall", "scroll", "__next__", "close")
_MODES = {"isolation_level": "isolation", "readonly": "read_only", "deferrable": "deferrable"}


@remembered
def _cursor_class(base: Any, is_lent: bool, is_named: bool) -> type:
    if is_lent:
        names = _NAMED_SENDERS if is_named else _SENDERS
        members = {it: guarded(getattr(base, it), closes=it == "close") for it in names}
        members["connection"] = property(attrgetter("_millpond_parent"))
    else:
        members = {it: noting(Psycopg2.describe)(getattr(base, it)) for it in _SENDERS[:3]}
    return type(base.__name__, (base,), members)


def _cursor(
    make: Any,
    is_lent: bool,
    name: Any = None,
    cursor_factory: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    kwargs |= zip(("withhold", "scrollable"), args, strict=False)
    subclass = _cursor_class(cursor_factory or make().__class__, is_lent, bool(name))
    return make(name=name, cursor_factory=subclass, **kwargs)


def _lent_cursor(handle: Any, *args: Any, **kwargs: Any) -> Any:
    cursor = _cursor(handle._millpond_target.cursor, True, *args, **kwargs)
    cursor._millpond_loan, cursor._millpond_parent = handle._millpond_loan, handle
    return cursor


@remembered
def _watched_class(base: Any) -> Any:
    def cursor(self: Any, *args: Any, **kwargs: Any) -> Any:
        make = partial(base.cursor, self)
        return (make if statements_of(self) is None else partial(_cursor, make, False))(
            *args, **kwargs
        )

    members = {"__init__": noting_birth(base.__init__), "cursor": cursor}
    return type(base.__name__, (base,), members) if isinstance(base, type) else base


def _connect(own: Any, dsn: str, connection_factory: Any = None, **kwargs: Any) -> Any:
    return own(dsn, _watched_class(connection_factory or extensions.connection), **kwargs)


def _unwrapping(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*map(unwrap, args), **{name: unwrap(it) for name, it in kwargs.items()})


@cache
def _accept_handles() -> None:
    """These take a connection as an argument and check its class in C, which no stand-in passes."""
    own = sql.Literal.as_string
    sql.Literal.as_string = lambda it, context: own(
        it, unwrap(getattr(context, "connection", context))
    )
    for module in ("extensions", "extras", "_json", "_range", "_ipaddress"):
        names = vars(import_module(f"psycopg2.{module}"))
        for name in names.keys() & {"quote_ident", "register_type"}:
            names[name] = partial(_unwrapping, names[name])


class Psycopg2(SessionDriver):
    connection_type, own_method = extensions.connection, "fileno"
    attributes = ("autocommit", *_MODES, "cursor_factory", "string_types", "binary_types")
    handle_members: ClassVar = {"cursor": guarded(_lent_cursor)}

    @classmethod
    def patches(cls) -> list[Patch]:
        return [(psycopg2, "_connect", lambda own: partial(_connect, own))]

    @staticmethod
    def describe(sender: Any, query: Any, *rest: Any) -> Statement:
        sent = sender.query if rest else sender.mogrify(query)
        return sent.decode(extensions.encodings[sender.connection.encoding]), ()

    @classmethod
    def is_in_step(cls, connection: Any, error: BaseException) -> bool:
        return connection.get_transaction_status() in _STATES

    def __init__(self, *args: Any) -> None:
        require_version("psycopg2", psycopg2.__version__, "2.9.1")
        super().__init__(*args)
        _accept_handles()
        self.start_postgres(self.connection.get_backend_pid(), self.connection.get_parameter_status)
        for attribute, mode in _MODES.items():
            # With autocommit on, psycopg2 has made these settings itself, out of sight.
            if self.connection.autocommit and getattr(self.connection, attribute) is not None:
                self.session.hear(f"SET default_transaction_{mode} TO DEFAULT", [])

    def transaction(self) -> str:
        return _STATES.get(self.connection.get_transaction_status(), "E")

    @staticmethod
    def error_code(error: BaseException) -> str | None:
        return getattr(error, "pgcode", None)

    def run(self, sql: str) -> Any:
        connection = self.connection
        if (
            would_begin := not connection.autocommit
            and connection.status == extensions.STATUS_READY
        ):
            connection.autocommit = True
        with extensions.cursor(connection) as cursor:
            cursor.execute(sql)
            row = cursor.fetchone() if cursor.description else None
        if would_begin:
            connection.autocommit = False
        return row and row[0]

    # psycopg2 must hear of the end of its own transactions, and overlooks those begun in SQL.
    def commit(self) -> Any:
        return self.connection.commit() or super().commit()

    def roll_back(self) -> Any:
        return self.connection.rollback() or super().roll_back()

    def note_client(self) -> None:
        super().note_client()
        self.encoding = self.connection.encoding

    def restore_client(self) -> None:
        self.connection.rollback()
        self.connection.set_client_encoding(self.encoding)  # It does nothing unless that changed.
        super().restore_client()

    def sift_messages(self) -> None:
        getattr(self.connection.notices, "clear", bool)()  # It may be anything with an `append`.
        self.keep_own_notifications(self.connection.notifies, attrgetter("channel"))

    def is_busy(self) -> bool:
        return bool(
            self.connection.get_transaction_status() == extensions.TRANSACTION_STATUS_ACTIVE
        )

    def take_notifications(self) -> bool:
        before = len(self.connection.notifies)
        self.connection.poll()
        return len(self.connection.notifies) > before


DRIVERS = [Psycopg2]
