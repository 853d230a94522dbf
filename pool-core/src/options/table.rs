//! Every option of a pool. To add one, add a row here and in docs/options.md, and run `make generate`.

/// Passes the table of options to the macro `$then`.
///
/// A row is `name: stored type = default, Kind { its rule };`. `kinds.rs` has the kinds. The row's
/// comment documents the option in every language, so write it in words that suit them all.
#[doc(hidden)]
#[macro_export]
macro_rules! option_table {
    ($then:ident) => {
        $then! {
            /// Names the pool in errors, logs and metrics, in 1 to 256 bytes. Default: "default".
            name: String = "default".into(), Text { longest: 256 };

            /// How many resources are kept alive, and refilled unprompted. Default: 0.
            min_size: usize = 0, Size { least: 0 };

            /// The cap on resources, from 1 to 1,000,000. Default: 10.
            max_size: usize = 10, Size { least: 1 };

            /// Idle resources beyond this retire within a second. Default: `max_size`.
            max_idle: Option<usize> = FOLLOWS_MAX_SIZE, Limit { least: 0 };

            /// How long a caller waits, unless it gives a timeout of its own. Default: 30 s.
            acquire_timeout: Span = Span::secs(30), Time { may_be_zero: true };

            /// Beyond this many waiting callers, an acquire fails at once. Callers for whom the
            /// pool has room are not counted. Default: no limit.
            max_waiters: usize = NO_LIMIT, Limit { least: 0 };

            /// A resource unused for this long retires, down to `min_size`. Default: 10 min.
            idle_timeout: Span = Span::secs(10 * 60), Time { may_be_zero: false };

            /// A resource retires at this age, less up to a quarter drawn at random.
            /// Default: 30 min.
            max_lifetime: Span = Span::secs(30 * 60), Time { may_be_zero: false };

            /// How many loans a resource serves before it retires. Default: no limit.
            max_uses: usize = NO_LIMIT, Limit { least: 1 };

            /// Which idle resource is lent next: a recent one, so that the surplus ages out, or
            /// the one idle longest (fifo), so that use is spread evenly. Default: recent.
            idle_order: IdleOrder = IdleOrder::Recent, Order {};

            /// A resource unused for this long is validated before a loan; with 0, always.
            /// Default: 500 ms.
            validate_after: Span = Span::millis(500), Time { may_be_zero: true };

            /// How often an idle resource is validated. Default: 2 min.
            validate_every: Span = Span::secs(2 * 60), Time { may_be_zero: false };

            /// When a `create` counts as stuck. Default: 30 s.
            create_timeout: Span = Span::secs(30), Time { may_be_zero: false };

            /// When a `validate`, `reset` or `destroy` counts as stuck. Default: 5 s.
            hook_timeout: Span = Span::secs(5), Time { may_be_zero: false };

            /// How many creates may run at once. Default: a quarter of `max_size`, and at least 4.
            max_creating: Option<usize> = FOLLOWS_MAX_SIZE, Limit { least: 1 };

            /// How many resources with a hook past its timeout may exist beyond `max_size`.
            /// Default: `max_size`, or 0 if that is 1.
            max_stuck: Option<usize> = FOLLOWS_MAX_SIZE, Limit { least: 0 };

            /// After this many failed rounds of `create` in a row, callers fail at once.
            /// Default: 5.
            breaker_threshold: usize = 5, Limit { least: 1 };

            /// A loan this old is reported, once. Default: 60 s.
            warn_leak_after: Span = Span::secs(60), Time { may_be_zero: false };
        }
    };
}
