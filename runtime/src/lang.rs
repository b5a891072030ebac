//! The row form.
