//! The HTTP, gRPC, client and actix-web middleware, on the manual clock and mostly over real sockets.
#![cfg(feature = "reqwest")]

#[cfg(all(feature = "actix", feature = "config"))]
mod actix;
mod client;
mod computing;
mod connections;
mod explaining;
mod grpc;
mod holding;
mod http_outcomes;
mod http_serving;
mod http_streams;
mod in_flight;
mod keys;
mod model_server;
mod order;
mod priority;
mod retry_after;
mod slow_peers;
mod support;
mod two_services;
mod waiting;
