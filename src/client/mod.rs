//! Admission on the calling side.
