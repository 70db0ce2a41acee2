//! Lock-free admission control. When a service is overloaded, tidegate keeps its critical work flowing. Requests wait
//! briefly in order of priority, and a lasting flood is refused. It learns the capacity from latency and errors.
//!
//! An [`Engine`] guards one resource, such as a database. A [`Class`] is one kind of work on it, with a [`Priority`].
//! A [`Permit`] is the right to run one request: ask the class for it before the work, and tell it how the work went.
//! In a server, a layer does that for you.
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
//! # How it works
//!
//! Past its capacity a resource gets no more done, and its latency rises with the queue. From the permits' reports, a
//! thread of the engine learns the latency when nothing queues. In a flood it limits the work in flight to a little
//! over the throughput times that latency. [`Engine::signal`] shows what it has found.
//!
//! While there is room, a request is admitted with no lock. At the limit it waits, and each permit that ends hands its
//! place to the most important waiter. [`Class::try_admit`] never waits: it may overdraw the limit for a burst, and is
//! otherwise refused.
//!
//! Each class also has a rate, which is normally unlimited. When its waiters keep running out of time, or its calls
//! fail, the rate is cut by a factor, and the excess is refused on arrival. It then grows back by a sum.
//! [`Priority::Bulk`] is cut hardest and grows slowest.
//!
//! The manual is in the package's `docs` folder. Begin with `tutorial.md`.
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
//! | State a pool's size or a quota that you know | [`EngineBuilder::max_in_flight`], [`EngineBuilder::max_rate`] |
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

    pages!(adopting client config fairness metrics recipes servers tutorial waiting);
}
