"""Putting a PostgreSQL session back as `connect` left it, whatever the driver.

`DISCARD ALL` would also undo `connect`'s work, and throw away the plans of prepared statements,
functions and foreign keys. So each kind of state is wiped whole where `connect` made none of it, in
one round trip, and otherwise compared with an inventory.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ._clues import dotted_names
from ._postgres_dialogue import Dialogue, Script, do, fetch, identifier, literal, select
from ._steward import SessionChangedError


class Item(NamedTuple):
    """Something that a session holds. An empty command means that there is none."""

    kind: bytes
    name: bytes
    remove: bytes
    remake: bytes


def _listing(kind: str, name: str, source: str, remove: str = "''", remake: str = "''") -> str:
    return select([f"'{kind}'", name, remove, remake], source)


# Each kind is named by a word that the SQL which makes one contains.
_LISTINGS = {
    b"declare": _listing(
        "declare",
        "name || ' ' || extract(epoch FROM creation_time)",
        "pg_catalog.pg_cursors WHERE is_holdable",
        remove="format('CLOSE %I', name)",
    ),
    b"listen": _listing("listen", "name", "pg_catalog.pg_listening_channels() name"),
    b"advisory": _listing(
        "advisory",
        "concat_ws(' ', classid, objid, objsubid, mode)",
        "pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
        remove="format('SELECT pg_advisory_unlock%s(%s)',"
        " CASE mode WHEN 'ShareLock' THEN '_shared' END,"
        " CASE objsubid WHEN 1 THEN ((classid::int8 << 32) | objid::int8)::text"
        " ELSE classid::int4 || ', ' || objid::int4 END)",
    ),
    # A statement's text is the whole script that it came in, which is safe to repeat only if alone.
    b"prepare": _listing(
        "prepare",
        "name || ' ' || md5(statement)",
        "pg_catalog.pg_prepared_statements WHERE from_sql",
        remove="format('DEALLOCATE %I', name)",
        remake="CASE WHEN statement ~* '^[[:space:]]*prepare[^;]*[;[:space:]]*$'"
        " THEN statement ELSE '' END",
    ),
    b"temp": _listing(
        "temp",
        "it.identity || ' ' || objid",
        "pg_catalog.pg_depend, pg_catalog.pg_identify_object(classid, objid, 0) it"
        " WHERE refclassid = 'pg_catalog.pg_namespace'::regclass"
        " AND refobjid = pg_catalog.pg_my_temp_schema()",
        remove="format('DROP %s IF EXISTS %s CASCADE', it.type, it.identity)",
    ),
}
_TEMP_TABLES = select(
    ["relname"],
    "pg_catalog.pg_class WHERE relnamespace = pg_catalog.pg_my_temp_schema() AND relkind = 'r'"
    " AND has_table_privilege(oid, 'select')",
)
_SETTINGS = select(
    ["name", "setting"],
    "pg_catalog.pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'",
)
# `connect` may call a function that makes a setting, or build its name; a policy then reads it.
_STORED_CODE = (
    select(
        ["prosrc"],
        "pg_catalog.pg_proc WHERE oid > 16383"
        " AND prosrc ~* 'set_config|current_setting|[[:<:]]set[[:space:]]+[^[:space:]=]+[.]'",
    ),
    select(
        ["concat_ws(' ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))"],
        "pg_catalog.pg_policy",
    ),
)
_SETTING_IN_CODE = re.compile(
    r"(?:(?:set_config|current_setting)\s*\(\s*'+|\bset\s+(?:session\s+)?)([\w$.\"]+)", re.I
)
# PgBouncer sets these on each server connection for whichever client has it.
_KEPT_BY_POOLERS = {
    b"application_name",
    b"client_encoding",
    b"datestyle",
    b"standard_conforming_strings",
    b"timezone",
}
_IDENTITY = {b"session_authorization": "SET SESSION AUTHORIZATION", b"role": "SET ROLE"}
# It may run under a borrower's search path, so it names no operator.
_CHECK = (
    "SELECT pg_catalog.pg_my_temp_schema()::pg_catalog.text,"
    " ARRAY(SELECT from_sql FROM pg_catalog.pg_prepared_statement())::pg_catalog.text"
)
_UNLOCK = "pg_catalog.pg_advisory_unlock_all()"
_OTHER_SPELLINGS = {b"search_path": " schema ", b"session_authorization": "authorization"}


class Session:
    """One connection's state on the server."""

    def __init__(self) -> None:
        #: A reset is these two, in either order. The methods that take a row read `check`'s.
        self.commands = self.check = ""
        #: A quicker reset, in place of both, that also drops the driver's prepared statements.
        #: Empty if the session holds something that must stay.
        self.wipe = ""
        self.is_shared = False
        self.listings: list[str] = []
        self.inventory: set[Item] = set()
        self.channels: set[bytes] = set()

    def learn(self, clues: str | None, shared: bool) -> Dialogue[None]:
        """Notes what `connect` set up. `clues` is its SQL in lower case, or None if it ran none.

        A `shared` session, behind a pooler, may hold what other clients left there, even their
        role. Only what the clues mention is taken for ours.
        """

        def ours(word: bytes) -> bool:
            word = word.lower()
            spellings = word.decode(errors="replace"), _OTHER_SPELLINGS.get(word)
            mentioned = any(spelling and spelling in (clues or "") for spelling in spellings)
            return not shared or mentioned or word in _KEPT_BY_POOLERS

        self.is_shared = shared
        settings = yield from self._settings(clues)
        settings = {name: value for name, value in settings.items() if ours(name)}
        if clues is not None:
            found = yield from fetch(*_LISTINGS.values())
            self.inventory = {Item(*row) for row in found if ours(row[0])}
        self.channels = {item.name for item in self.inventory if item.kind == b"listen"}
        self.inventory = {item for item in self.inventory if item.kind != b"listen"}
        kept = {item.kind for item in self.inventory}
        self.listings = [_LISTINGS[kind] for kind in sorted(kept | {b"prepare", b"temp"})]
        if b"temp" in kept:
            yield from self._learn_temp_rows()
        self.commands = ";".join(self._compose(settings, kept))
        self.check = _CHECK if b"advisory" in kept else f"{_CHECK}, {_UNLOCK}"
        if not (kept or shared):
            self.wipe = f"{self.commands};DEALLOCATE ALL;DISCARD TEMP;SELECT {_UNLOCK}"

    def _settings(self, clues: str | None) -> Dialogue[dict[bytes, bytes]]:
        names = dotted_names(clues or "")
        if clues is not None:
            for (code,) in (yield from fetch(*_STORED_CODE)):
                mentions = _SETTING_IN_CODE.findall(code.decode(errors="replace"))
                names |= dotted_names(" ".join(mentions).lower())
        unlisted = ", ".join(
            f"convert_from(decode('{name.hex()}', 'hex'), 'UTF8')"
            for name in (*map(str.encode, names), *_IDENTITY)
        )
        settings = yield from fetch(
            _SETTINGS,
            select(
                ["name", "current_setting(name, true)"],
                f"unnest(ARRAY[{unlisted}]) name WHERE current_setting(name, true) IS NOT NULL"
                " AND name NOT IN (SELECT lower(name) FROM pg_catalog.pg_settings)",
            ),
        )
        return {row[0]: row[1] for row in settings}

    def _learn_temp_rows(self) -> Dialogue[None]:
        """Rows that a borrower leaves in one of `connect`'s temporary tables must go too."""
        listings = []
        for (table,) in (yield from fetch(_TEMP_TABLES)):
            summary = "count(*) || ' ' || coalesce(sum(xmin::text::int8), 0)"
            empty = literal(f"DELETE FROM pg_temp.{identifier(table)}".encode())
            listings.append(
                _listing(
                    "rows",
                    f"{literal(table)} || ' ' || summary",
                    f"(SELECT {summary} AS summary FROM pg_temp.{identifier(table)}) it",
                    remake=f"CASE summary WHEN '0 0' THEN {empty} ELSE '' END",
                )
            )
        if listings:
            self.listings += listings
            self.inventory |= {Item(*row) for row in (yield from fetch(*listings))}

    def _compose(self, settings: dict[bytes, bytes], kept: set[bytes]) -> Script:
        script = ["RESET ALL", "DISCARD SEQUENCES", "UNLISTEN *"]
        # In one transaction with the UNLISTEN, so that no notification is missed.
        script += [f"LISTEN {identifier(name)}" for name in self.channels]
        if b"declare" not in kept:
            script.append("CLOSE ALL")
        calls = [
            f"pg_catalog.set_config({literal(name)}, {literal(value)}, false) > ''"
            for name, value in settings.items()
            if name not in _IDENTITY
        ]
        if calls or not _IDENTITY.keys() <= settings.keys():
            script += ["SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE"]
        if calls:
            script.append("SELECT " + ", ".join(calls))
        # After the settings, since these may take away the right to make them.
        for name, command in _IDENTITY.items():
            if name in settings:
                script.append(f"{command} {literal(settings[name])}")
        return script

    def reset(self) -> Dialogue[None]:
        if self.is_unfinished((yield [self.commands, self.check])[-1]):
            yield from self.finish_reset()

    def is_unfinished(self, row: Sequence[str]) -> bool:
        return row[0] != "0" or "t" in row[1] or bool(self.inventory)

    def lacks_statements(self, row: Sequence[str], count: int) -> bool:
        """Whether some of the `count` that the driver prepared are gone. A pooler moves them."""
        return row[1].count("f") < count and not self.is_shared

    def finish_reset(self) -> Dialogue[bool]:
        """Does what `commands` cannot. Returns whether it dropped temporaries."""
        held = yield from self._take_inventory()
        if held == self.inventory:
            return False
        extra, missing = held - self.inventory, self.inventory - held
        # Cursors come before tables, since a table that one reads cannot be dropped.
        commands = [item.remove for item in sorted(extra)] + [item.remake for item in missing]
        if not any(item.kind == b"temp" for item in self.inventory):
            # Unlike DROP, this works whichever role made them.
            commands = [command for command in commands if not command.startswith(b"DROP")]
            commands.append(b"DISCARD TEMP")
        yield [do(filter(None, commands))]
        if changed := (yield from self._take_inventory()) ^ self.inventory:
            what = ", ".join(sorted({repr(item.kind + b" " + item.name)[1:] for item in changed}))
            raise SessionChangedError(f"a borrower changed what cannot be put back: {what}")
        return any(item.kind == b"temp" for item in extra)

    def _take_inventory(self) -> Dialogue[set[Item]]:
        return {Item(*row) for row in (yield from fetch(*self.listings))}
