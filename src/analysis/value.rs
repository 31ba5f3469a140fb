//! A number, or the reason why there is none.

use crate::model::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<T = f64> {
    /// The last number that was counted. With the status `waiting`, it is from an earlier turn.
    pub last: Option<T>,
    pub status: Option<Status>,
    /// The share of the time that it was counted.
    pub coverage: f64,
}

impl<T> Value<T> {
    pub fn missing(status: Status) -> Self {
        Self {
            last: None,
            status: Some(status),
            coverage: 1.0,
        }
    }

    pub fn new(number: T, status: Option<Status>) -> Self {
        Self {
            last: Some(number),
            status,
            coverage: 1.0,
        }
    }

    /// The number that holds now.
    pub fn get(self) -> Option<T> {
        if self.status == Some(Status::Waiting) {
            None
        } else {
            self.last
        }
    }

    /// The coverage of an estimate or a partial sum, unless it is whole.
    pub fn reported_coverage(&self) -> Option<f64> {
        let is_incomplete = matches!(self.status, Some(Status::Scaled | Status::Partial));
        (is_incomplete && self.coverage < 1.0).then_some(self.coverage)
    }

    /// Another value with the same status.
    pub fn map<U>(self, derive: impl FnOnce(T) -> U) -> Value<U> {
        Value {
            last: self.last.map(derive),
            status: self.status,
            coverage: self.coverage,
        }
    }

    /// Like `map`, where `None` means that there was nothing to divide by.
    pub fn and_then<U>(self, derive: impl FnOnce(T) -> Option<U>) -> Value<U> {
        let derived = self.map(derive);
        if let Some(None) = derived.last {
            return Value::missing(derived.status.unwrap_or(Status::Idle).max(Status::Idle));
        }
        Value {
            last: derived.last.flatten(),
            status: derived.status,
            coverage: derived.coverage,
        }
    }
}
