//! Recognises the body types of axum, hyper and tonic in code that knows nothing about its body type.
//!
//! tidegate's layers take any body, even one that is not `'static`, which rules out `std::any::Any`. Yet they
//! must read a rejected request's body to keep its connection alive. This crate has the one `unsafe` cast
//! that takes, so that tidegate itself has none.

#![warn(missing_docs)]

use std::any::TypeId;

pub use axum_core::Error as AxumError;
pub use axum_core::body::Body as AxumBody;
pub use hyper::body::Incoming as HyperBody;
#[cfg(feature = "tonic")]
pub use tonic::body::Body as TonicBody;

mod sealed {
    /// Only for types that have no lifetime in them, not even `'static`.
    pub trait LifetimeFree: 'static {}
}

/// A body type that this crate can recognise.
pub trait Known: sealed::LifetimeFree {}

impl<B: sealed::LifetimeFree> Known for B {}

impl sealed::LifetimeFree for AxumBody {}
impl sealed::LifetimeFree for HyperBody {}
#[cfg(feature = "tonic")]
impl sealed::LifetimeFree for TonicBody {}
impl<B: sealed::LifetimeFree> sealed::LifetimeFree for Option<B> {}

/// `body` as a `B`, if that is its type. The test costs nothing once optimised.
#[inline(always)]
pub fn downcast_mut<T, B: Known>(body: &mut T) -> Option<&mut B> {
    if typeid::of::<T>() != TypeId::of::<B>() {
        return None;
    }
    // SAFETY: equal ids mean that `T` and `B` differ at most in lifetimes. `B` has none, so they are one type.
    Some(unsafe { &mut *std::ptr::from_mut(body).cast::<B>() })
}

#[cfg(test)]
mod tests {
    use hyper::body::Body;

    use super::*;

    #[test]
    fn a_known_body_can_be_taken_out() {
        let mut slot = Some(AxumBody::from("four"));
        let body = downcast_mut::<_, Option<AxumBody>>(&mut slot).unwrap().take().unwrap();
        assert_eq!((body.size_hint().exact(), slot.is_none()), (Some(4), true));
    }

    #[test]
    fn no_other_type_passes_for_it() {
        struct SameLayout(#[allow(dead_code)] AxumBody);

        let local = String::from("borrowed");
        assert!(downcast_mut::<_, AxumBody>(&mut local.as_str()).is_none());
        assert!(downcast_mut::<_, AxumBody>(&mut &mut AxumBody::empty()).is_none());
        assert!(downcast_mut::<_, AxumBody>(&mut SameLayout(AxumBody::empty())).is_none());
        assert!(downcast_mut::<_, HyperBody>(&mut AxumBody::empty()).is_none());
    }
}
