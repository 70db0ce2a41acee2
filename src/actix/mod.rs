//! Admission for [actix-web](https://docs.rs/actix-web) servers.
//!
//! ```no_run
//! use actix_web::{App, HttpServer, web};
//! use tidegate::{Engine, Priority, actix::AdmissionMiddleware};
//!
//! async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//!     // Made once, outside the factory, so that all workers share the budget.
//!     let engine = Engine::builder().build()?;
//!     let checkout = AdmissionMiddleware::new(engine.class("checkout", Priority::Critical)?);
//!     let export = AdmissionMiddleware::new(engine.class("export", Priority::Bulk)?);
//!
//!     let app = move || {
//!         App::new()
//!             .service(web::resource("/checkout").wrap(checkout.clone()).to(async || "paid"))
//!             .service(web::resource("/export").wrap(export.clone()).to(async || "rows"))
//!     };
//!     Ok(HttpServer::new(app).bind(("127.0.0.1", 8080))?.run().await?)
//! }
//! ```
//!
//! It behaves as the HTTP layer does. It uses nothing but [`adapter`](crate::adapter)'s public items, so its
//! source is a model for another framework.

mod bodies;
mod head;
mod middleware;
mod service;

pub use middleware::AdmissionMiddleware;
pub use service::Admission;
