//! The HTTP, gRPC and client layers, on the manual clock and mostly over real sockets.
#![cfg(feature = "reqwest")]

mod client;
mod grpc;
mod http_outcomes;
mod http_serving;
mod http_streams;
mod priority;
mod retry_after;
mod support;
mod two_services;
