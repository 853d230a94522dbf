//! Which name was meant by one that is unknown. A wrong hint is worse than none, so it must be sure.

/// Each of our names, and what other pools call the same thing, as [`stem`] leaves it. They are from
/// SQLAlchemy, psycopg, asyncpg, DBUtils, redis-py, Django, pg, mysql2, generic-pool, tarn, Sequelize,
/// MongoDB, r2d2, bb8, deadpool, sqlx, HikariCP, DBCP, `database/sql` and pgx.
///
/// A name whose meaning differs between pools is left out, as `connect_timeout` and `max_overflow` are.
const OTHER_NAMES: [(&str, &str); 14] = [
    (
        "max_size",
        "max size poolsize poolmax maxpoolsize maximumpoolsize maxconn maxconns maxconnections \
         connectionlimit maxopen maxopenconns maxtotal maxactive",
    ),
    (
        "min_size",
        "min poolmin minpoolsize minconn minconns minconnections minidle minimumidle mincached",
    ),
    ("max_idle", "maxidleconns maxcached"),
    (
        "acquire_timeout",
        "timeout pooltimeout connectiontimeout waittimeout waitqueuetimeout checkouttimeout \
         gettimeout queuetimeout maxwait",
    ),
    ("max_waiters", "maxwaiting maxwaitingclients queuelimit queuemax"),
    (
        "idle_timeout",
        "maxidletime maxconnidletime connmaxidletime maxinactiveconnectionlifetime \
         minevictableidletime softidletimeout",
    ),
    ("max_lifetime", "poolrecycle maxage connmaxage connmaxlifetime maxconnlifetime"),
    ("max_uses", "maxusage maxqueries"),
    ("idle_order", "fifo lifo uselifo pooluselifo queuemode queuestrategy"),
    ("validate", "check preping poolpreping testonborrow testoncheckout testbeforeacquire"),
    ("validate_every", "keepalivetime healthcheckperiod"),
    ("hook_timeout", "validationtimeout destroytimeout recycletimeout"),
    ("max_creating", "maxconnecting"),
    ("warn_leak_after", "leakdetectionthreshold"),
];

/// A name without its case, its underscores or its unit.
fn stem(name: &str) -> String {
    let name = name.to_lowercase().replace(['_', '-'], "");
    let units = ["milliseconds", "millis", "ms", "seconds", "secs"];
    units.iter().find_map(|unit| name.strip_suffix(unit)).unwrap_or(&name).into()
}

/// The one of `known` that `given` is another spelling of, another pool's name for, or one slip from.
pub(super) fn meant<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let given = stem(given);
    let only = |fits: &dyn Fn(&str) -> bool| {
        let mut fitting = known.iter().filter(|name| fits(&stem(name)));
        fitting.next().copied().filter(|_| fitting.next().is_none())
    };
    let ours = OTHER_NAMES.iter().find(|(_, others)| others.split(' ').any(|it| it == given));
    only(&|name| name == given).or_else(|| match ours {
        Some((ours, _)) => only(&|name| name == stem(ours)),
        None => only(&|name| strsim::osa_distance(name, &given) == 1),
    })
}
