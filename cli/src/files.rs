//! Reading the files that a user names.
