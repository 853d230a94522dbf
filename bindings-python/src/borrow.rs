//! The start of a borrow: its arguments, and the fast path.

use crate::call::{Answer, Call};
use crate::interpreter::Strong;
use crate::loan::Loan;
use crate::site;
use crate::source::{Source, current_core};
use crate::values::Optional;
use millpond::engine::{Conversation, News, Request, Site, Timeout};
use pyo3::prelude::*;

/// The arguments of `borrow` or `acquire`, and where it was called.
pub struct Borrow {
    pub source: Strong<Source>,
    site: Site,
    timeout: Timeout,
    priority: i32,
}

pub enum Started {
    /// The fast path had a resource, and no hook needs to check it.
    Lent(Loan),
    Call(Box<Call>),
}

// These are inlined because moving their results about would cost a third of a loan.
impl Borrow {
    #[inline(always)]
    pub fn new(
        source: &Bound<'_, Source>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Self> {
        Ok(Self {
            source: source.clone().into(),
            site: site::caller(source.py())?,
            timeout: timeout.timeout()?,
            priority: priority.priority()?,
        })
    }

    #[inline(always)]
    pub fn start(&self, py: Python<'_>, may_wait: bool) -> PyResult<Started> {
        let (core, borrower) = current_core(self.source.bind(py), self.site)?;
        let news = match core.get().engine.claim(&borrower) {
            Some(loan) if core.get().hooks.is_broken.is_none() => {
                return Loan::begin(py, core, loan, None).map(Started::Lent);
            }
            Some(loan) => News::Claimed(loan),
            None => News::Ready,
        };
        let conversation = if may_wait {
            let Self { timeout, priority, .. } = *self;
            Conversation::borrow(Request { timeout, priority, ..Request::new(borrower) })
        } else {
            Conversation::try_borrow(borrower)
        };
        let call = Call::new(conversation, news, core, Some(self.source.share(py)));
        Ok(Started::Call(call.into()))
    }

    /// Borrows on this thread. It gives `None` only if it may not wait.
    #[inline(always)]
    pub fn run(&self, py: Python<'_>, may_wait: bool) -> PyResult<Option<Loan>> {
        Ok(match self.start(py, may_wait)? {
            Started::Lent(loan) => Some(loan),
            Started::Call(mut call) => match call.run(py)? {
                Answer::Lent(loan) => Some(loan),
                _ => None,
            },
        })
    }
}
