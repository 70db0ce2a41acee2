//! Work that goes on after its permit has ended.

use super::class::Class;
use super::permit::OwnedPermit;
use super::shard::Count;
use crate::Outcome;
use crate::sync::Release;

/// Work whose length a peer decides, such as an upload or a long poll, from [`OwnedPermit::into_untimed`].
///
/// It holds no place under a concurrency limit, and its latency is not measured. A drain waits until it is
/// finished or dropped.
#[derive(Debug)]
#[must_use = "a drain waits for the work only while this lives"]
pub struct UntimedWork {
    class: Class,
}

impl OwnedPermit {
    /// Ends the permit as ignored, for work that goes on at a peer's pace.
    ///
    /// ```
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let upload = engine.class("upload", tidegate::Priority::Normal)?.try_admit_owned()?.into_untimed();
    /// engine.close();
    /// assert_eq!(engine.signal().in_flight, 1);
    /// upload.finish(tidegate::Outcome::Success);
    /// assert_eq!(engine.signal().in_flight, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_untimed(self) -> UntimedWork {
        let class = self.class().anchored(false);
        // Counted before the place is given up, so that a drain always sees one of the two.
        class.core().shared.limit.work.untimed.fetch_add(1, Release);
        self.ignore();
        UntimedWork { class }
    }
}

impl UntimedWork {
    /// The class that admitted the work.
    pub fn class(&self) -> &Class {
        &self.class
    }

    /// Ends the work. The law hears of a success or an overload, with no latency.
    pub fn finish(self, outcome: Outcome) {
        let count = match outcome {
            Outcome::Success => Count::LateSuccesses,
            Outcome::Overload => Count::LateOverloads,
            Outcome::Ignored | Outcome::Cancelled => return,
        };
        let core = self.class().core();
        core.count(None, count, 1);
        core.shared.activity.raise(core.identity.slot);
    }
}

impl Drop for UntimedWork {
    fn drop(&mut self) {
        self.class().core().shared.limit.work.untimed.fetch_sub(1, Release);
    }
}
