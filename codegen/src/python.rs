//! `_generated.py`: the types of Python's options, stats and kinds of event.

use crate::text::{NOTICE, Stat, comment, each, stats};
use millpond::engine::Dialect::Python;
use millpond::tables::{EVENT_KINDS, OPTIONS, OptionKind, OptionRow, StatValue};

pub fn module() -> String {
    let kinds = each(EVENT_KINDS, "\n", |kind| format!("    \"{}\",", kind.name));
    let options = each(OPTIONS, "\n", option);
    let stats = each(stats(Python), "\n", stat);
    format!(
        r#""""{NOTICE}"""

from __future__ import annotations

from datetime import timedelta
from typing import Literal, NamedTuple, TypeAlias, TypedDict

EventKind: TypeAlias = Literal[
{kinds}
]


class EngineOptions(TypedDict, total=False):
    """The options that the engine checks. Durations are in seconds, and `None` is no limit."""

{options}


class Stats(NamedTuple):
    """Counts at one moment, then totals since the pool was made (in a child, since the fork)."""

{stats}
"#
    )
}

fn option(option: &OptionRow) -> String {
    let annotation = match option.kind {
        OptionKind::Text => "str",
        OptionKind::Order => r#"Literal["recent", "fifo"]"#,
        OptionKind::Size => "int",
        OptionKind::Limit => "int | None",
        OptionKind::Time => "float | timedelta | None",
    };
    format!("{}\n    {}: {annotation}", comment("    #:", option.doc, Python), option.name)
}

fn stat(Stat { name, doc, zero }: Stat) -> String {
    let annotation = match zero {
        StatValue::Count(_) => "int = 0",
        StatValue::Flag(_) => "bool = False",
        StatValue::Time(_) => "float = 0.0",
    };
    format!("{}\n    {name}: {annotation}", comment("    #:", doc, Python))
}
