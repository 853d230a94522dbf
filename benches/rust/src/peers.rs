//! Each pool at its default options, behind hooks that do nothing.

use std::convert::Infallible;
use std::sync::Arc;

pub struct Nothing;

/// A pool that threads block on.
pub trait Blocking: Clone + Send + Sync + 'static {
    const NAME: &str;
    type Lease: Send;
    fn sized(size: usize) -> Self;
    fn get(&self) -> Self::Lease;
}

/// A pool that tasks await.
pub trait Awaited: Clone + Send + Sync + 'static {
    const NAME: &str;
    fn sized(size: usize) -> impl Future<Output = Self>;
    fn get(&self) -> impl Future<Output = impl Send> + Send;
}

pub type Millpond = millpond::Pool<Nothing>;
pub type R2d2 = r2d2::Pool<Nothing>;
pub type Asyncband = Arc<asyncband::pool::bounded::Pool<Nothing>>;
pub type Deadpool = deadpool::managed::Pool<Nothing>;
pub type Bb8 = bb8::Pool<Nothing>;

impl millpond::Factory for Nothing {
    type Resource = u64;
    type Error = Infallible;

    fn create(&self, _: &millpond::Call) -> Result<u64, Infallible> {
        Ok(0)
    }
}

impl Blocking for Millpond {
    type Lease = millpond::Lease<Nothing>;
    const NAME: &str = "millpond";

    fn sized(size: usize) -> Self {
        Self::builder(Nothing).max_size(size).build().expect("a valid size")
    }

    #[inline]
    fn get(&self) -> Self::Lease {
        self.acquire().expect("a resource")
    }
}

impl Awaited for Millpond {
    const NAME: &str = "millpond";

    async fn sized(size: usize) -> Self {
        Blocking::sized(size)
    }

    #[inline]
    async fn get(&self) -> impl Send {
        self.acquire_async().await.expect("a resource")
    }
}

impl r2d2::ManageConnection for Nothing {
    type Connection = u64;
    type Error = Infallible;

    fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

impl Blocking for R2d2 {
    type Lease = r2d2::PooledConnection<Nothing>;
    const NAME: &str = "r2d2";

    fn sized(size: usize) -> Self {
        Self::builder().max_size(size as u32).build(Nothing).expect("a full pool")
    }

    #[inline]
    fn get(&self) -> Self::Lease {
        self.get().expect("a resource")
    }
}

impl asyncband::pool::ManageObject for Nothing {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_recyclable(
        &self,
        _: &mut u64,
        _: &asyncband::pool::ObjectStatus,
    ) -> Result<(), Infallible> {
        Ok(())
    }
}

impl Awaited for Asyncband {
    const NAME: &str = "asyncband";

    async fn sized(size: usize) -> Self {
        use asyncband::pool::bounded::{Pool, PoolConfig};
        Pool::new(PoolConfig::new(size), Nothing)
    }

    #[inline]
    async fn get(&self) -> impl Send {
        asyncband::pool::bounded::Pool::get(self).await.expect("a resource")
    }
}

impl deadpool::managed::Manager for Nothing {
    type Type = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn recycle(
        &self,
        _: &mut u64,
        _: &deadpool::managed::Metrics,
    ) -> deadpool::managed::RecycleResult<Infallible> {
        Ok(())
    }
}

impl Awaited for Deadpool {
    const NAME: &str = "deadpool";

    async fn sized(size: usize) -> Self {
        Self::builder(Nothing).max_size(size).build().expect("a valid size")
    }

    #[inline]
    async fn get(&self) -> impl Send {
        self.get().await.expect("a resource")
    }
}

impl bb8::ManageConnection for Nothing {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

impl Awaited for Bb8 {
    const NAME: &str = "bb8";

    async fn sized(size: usize) -> Self {
        Self::builder().max_size(size as u32).build(Nothing).await.expect("a valid size")
    }

    #[inline]
    async fn get(&self) -> impl Send {
        self.get().await.expect("a resource")
    }
}
