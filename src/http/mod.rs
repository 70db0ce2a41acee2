//! Admission for HTTP servers.
