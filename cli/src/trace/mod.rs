//! Recorded arrivals, read from CSV.
