//! Admission for gRPC servers.
