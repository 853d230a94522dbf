//! Gathers a threaded pool's hooks and options.

use super::factory::{BoxError, Call, Factory, OptionalHooks};
use super::pool::Pool;
use crate::engine::{CloseInChild, Dialect, Options, Value};
use crate::{Error, Event, IdleOrder, Reset};
use std::time::Duration;

/// Hooks and options for a [`Pool`]. `None` means "no limit" or "never". A bad value is reported by
/// [`build`](Self::build).
#[must_use]
pub struct Builder<F: Factory> {
    factory: F,
    hooks: OptionalHooks<F::Resource>,
    options: Result<Options, Error>,
}

impl<F: Factory> Pool<F> {
    /// A pool with the default options, which starts nothing until it is used.
    pub fn new(factory: F) -> Self {
        Self::builder(factory).build().expect("the defaults are consistent")
    }

    /// Starts a pool with options or optional hooks.
    pub fn builder(factory: F) -> Builder<F> {
        Builder::with_options(factory, Options::new(Dialect::Rust))
    }
}

/// The setter of one option, by its kind.
macro_rules! setter {
    ($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $converted:expr) => {
        $(#[$doc])*
        pub fn $name(self, $value: $type) -> Self {
            self.set(stringify!($name), $converted)
        }
    };
    (Text $($head:tt)*) => {
        setter!($($head)*(text: &str) => Value::Text(text));
    };
    (Order $($head:tt)*) => {
        setter!($($head)*(order: IdleOrder) => Value::Text(order.name()));
    };
    (Size $($head:tt)*) => {
        setter!($($head)*(size: usize) => Value::Int(size as i128));
    };
    (Limit $($head:tt)*) => {
        setter!($($head)*(limit: impl Into<Option<usize>>) =>
            limit.into().map_or(Value::Null, |count| Value::Int(count as i128)));
    };
    (Time $($head:tt)*) => {
        setter!($($head)*(time: impl Into<Option<Duration>>) =>
            time.into().map_or(Value::Null, Value::Duration));
    };
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, $kind:ident $rule:tt;)*) => {
        $(setter!($kind $(#[$doc])* $name);)*
    };
}

impl<F: Factory> Builder<F> {
    /// Starts from options that were set by name, as a binding does.
    pub fn with_options(factory: F, options: Options) -> Self {
        let hooks = OptionalHooks {
            validate: None,
            reset: None,
            finish_reset: None,
            is_broken: None,
            keep_on: Vec::new(),
            abort: None,
            close_in_child: None,
            on_event: None,
        };
        Self { factory, hooks, options: Ok(options) }
    }

    fn set(mut self, name: &str, value: Value<'_>) -> Self {
        self.options = self.options.and_then(|mut it| it.set(name, value).map(|()| it));
        self
    }

    crate::option_table!(setters);

    /// Checks, on the pool's thread, a resource that is suspect or has been unused for a while.
    pub fn validate<E: Into<BoxError>>(
        mut self,
        hook: impl Fn(&mut F::Resource, &Call) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.validate = Some(Box::new(move |it, call| hook(it, call).map_err(Into::into)));
        self
    }

    /// Cleans a resource on each return, on the releasing thread.
    pub fn reset<E: Into<BoxError>>(
        mut self,
        hook: impl Fn(&mut F::Resource, &Call) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.reset = Some(Box::new(move |it, call| {
            hook(it, call).map(|()| Reset::Done).map_err(Into::into)
        }));
        self
    }

    /// In place of [`reset`](Self::reset), a reset that the releaser does not wait for.
    ///
    /// `start` runs on the releasing thread. It sends a request and says [`Reset::Pending`], or leaves
    /// all to a worker with [`Reset::Deferred`]. `finish` reads the reply, mostly on the next borrower's
    /// thread. It must wait no longer than [`Call::remaining`], which may be zero, and then says
    /// `Pending` if the reply has yet to come. The resource is not lent until `finish` says
    /// [`Reset::Done`], but it may be destroyed before.
    pub fn reset_in_two_steps<E: Into<BoxError>>(
        mut self,
        start: impl Fn(&mut F::Resource, &Call) -> Result<Reset, E> + Send + Sync + 'static,
        finish: impl Fn(&mut F::Resource, &Call) -> Result<Reset, E> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.reset = Some(Box::new(move |it, call| start(it, call).map_err(Into::into)));
        self.hooks.finish_reset =
            Some(Box::new(move |it, call| finish(it, call).map_err(Into::into)));
        self
    }

    /// Spots a dead resource on each loan and return, on the caller's thread. It must not do I/O.
    pub fn is_broken(self, hook: impl Fn(&F::Resource) -> bool + Send + Sync + 'static) -> Self {
        self.try_is_broken(move |resource| Ok(hook(resource)))
    }

    /// As [`is_broken`](Self::is_broken), for a check that can itself fail. Its error is reported,
    /// and the resource retires.
    pub fn try_is_broken(
        mut self,
        hook: impl Fn(&F::Resource) -> Result<bool, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.is_broken = Some(Box::new(hook));
        self
    }

    /// Says which errors from the body of [`with`](Pool::with) leave the resource fit for use. It is
    /// then reset, if there is a `reset`, and kept; after any other error it is destroyed.
    ///
    /// `E` is the type that the body returns, such as [`BoxError`], and not one that is wrapped in it.
    /// Call this once for each such type.
    pub fn keep_on<E: 'static>(
        mut self,
        accepts: impl Fn(&E, &F::Resource) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.hooks.keep_on.push(Box::new(move |error, resource| {
            error.downcast_ref().is_some_and(|error| accepts(error, resource))
        }));
        self
    }

    /// Unblocks a `validate` or `reset` that is past its timeout. That hook has the resource, so
    /// `prepare` runs once after `create` and returns the action: say, one that shuts a clone of the
    /// socket.
    pub fn abort<A, E>(
        mut self,
        prepare: impl Fn(&F::Resource) -> A + Send + Sync + 'static,
    ) -> Self
    where
        A: Fn(&Call) -> Result<(), E> + Send + Sync + 'static,
        E: Into<BoxError>,
    {
        self.hooks.abort = Some(Box::new(move |resource| {
            let abort = prepare(resource);
            Box::new(move |call| abort(call).map_err(Into::into))
        }));
        self
    }

    /// Names a new resource's file descriptors, once, after `create`. A forked child then closes its
    /// copies of them as it starts, and sends nothing on them.
    pub fn close_in_child<D: IntoIterator<Item = i32>>(
        mut self,
        descriptors: impl Fn(&F::Resource) -> D + Send + Sync + 'static,
    ) -> Self {
        self.hooks.close_in_child = Some(Box::new(move |resource| {
            descriptors(resource).into_iter().filter_map(CloseInChild::new).collect()
        }));
        self
    }

    /// Is told of each [`Event`], on whichever thread caused it. Without it, failures and leaks go to
    /// the `log` crate.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.hooks.on_event = Some(Box::new(listener));
        self
    }

    /// Makes the pool, which starts nothing until it is used.
    pub fn build(self) -> Result<Pool<F>, Error> {
        Pool::assemble(self.factory, self.hooks, self.options?)
    }
}
