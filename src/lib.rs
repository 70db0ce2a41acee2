//! Lock-free admission control. Under overload it keeps critical work flowing, and sheds or delays the rest,
//! with no capacity figure to configure.
//!
//! Make one [`Engine`] for the resource to protect, and a [`Class`] for each kind of work. Ask the class before
//! the work, and tell the [`Permit`] how it went:
//!
//! ```
//! use tidegate::{Engine, Priority};
//!
//! # fn charge_card() -> Result<(), std::io::Error> { Ok(()) }
//! let engine = Engine::builder().build()?;
//! let checkout = engine.class("checkout", Priority::Critical)?;
//!
//! match checkout.try_admit() {
//!     Ok(permit) => match charge_card() {
//!         Ok(()) => permit.success(),
//!         Err(error) if error.kind() == std::io::ErrorKind::TimedOut => permit.overload(),
//!         Err(_) => permit.ignore(),
//!     },
//!     Err(rejected) => println!("busy: retry after {:?}", rejected.retry_after()),
//! }
//! # Ok::<(), tidegate::Error>(())
//! ```
//!
//! A thread of the engine turns those reports into one [`Signal`]. While it is clear, rates grow by a sum. When
//! it is not, they shrink by a factor, and [`Priority::Bulk`] gives way first. [`Law`] has the details.
//!
//! # Where to go next
//!
//! | To | Use |
//! |---|---|
//! | Protect an HTTP or gRPC server | The modules `http` and `grpc`, from the features `tower` and `grpc` |
//! | Protect an actix-web server, or write middleware | The modules `actix` and `adapter`, from the features of those names |
//! | Be fair to tenants | [`Class::try_admit_for`] |
//! | Protect a downstream | The module `client`, from the feature `client` or `reqwest` |
//! | Delay work instead of refusing it | [`Class::admit_blocking`], or `Class::admit` with the feature `tokio` |
//! | Pace a consumer | [`Reservation`] |
//! | React to a queue's depth, or to memory | [`Sensor`] |
//! | Set a floor, a ceiling, a fixed rate or `max_in_flight` | [`ClassBuilder`], and [`Class::change`] at run time |
//! | Watch before enforcing, or overrule the law | [`Engine::set_shadow`], [`Class::override_rate`] |
//! | See what it is doing | [`Engine::snapshot`], and the features `metrics`, `tracing` and `serde` |
//! | Read settings from a file | The module `config`, from the feature of that name |
//! | Test on a clock of your own | [`ManualClock`] and [`Controller`] |

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod admission;
mod clock;
mod control;
mod engine;
mod error;
#[cfg(any(feature = "adapter", feature = "config"))]
mod header_name;
mod outcome;
mod priority;
mod rejected;
mod scatter;
mod sync;
mod time;

#[cfg(feature = "actix")]
pub mod actix;
#[cfg(feature = "adapter")]
pub mod adapter;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "grpc")]
pub mod grpc;
#[cfg(feature = "tower")]
pub mod http;
#[cfg(feature = "metrics")]
pub mod metrics;

#[cfg(feature = "tokio")]
pub use admission::Paced;
pub use admission::{
    Class, ClassChange, ClassSnapshot, Entry, OwnedPermit, Permit, Rejections, Reservation, Terms,
    UntimedWork, Waiting,
};
pub use clock::{Clock, ManualClock};
pub use control::{Cause, CauseTimes, Law, Mode, Signal};
pub use engine::{ClassBuilder, Controller, Engine, EngineBuilder, Sensor, Snapshot};
pub use error::{Error, ErrorKind};
pub use outcome::Outcome;
pub use priority::Priority;
pub use rejected::{Reason, Rejected};

#[cfg(all(doctest, feature = "tower"))]
#[doc = include_str!("../README.md")]
struct Readme;

/// Compiles the Rust blocks of the manual's pages.
#[cfg(all(doctest, feature = "actix", feature = "config", feature = "metrics", feature = "reqwest"))]
mod manual {
    macro_rules! pages {
        ($($page:ident)*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }

    pages!(adopting client config fairness law metrics recipes servers waiting);
}
