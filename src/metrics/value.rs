//! A number, or the reason why there is none.

use crate::model::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<T = f64> {
    /// With the status `waiting`, what an earlier turn counted.
    pub last: Option<T>,
    pub status: Option<Status>,
    /// The share of the time that it was counted.
    pub coverage: f64,
}

impl<T> Value<T> {
    pub fn missing(status: Status) -> Self {
        Self { last: None, status: Some(status), coverage: 1.0 }
    }

    pub fn new(number: T, status: Option<Status>) -> Self {
        Self { last: Some(number), status, coverage: 1.0 }
    }

    /// The number that holds now.
    pub fn get(self) -> Option<T> {
        self.last.filter(|_| self.status != Some(Status::Waiting))
    }

    /// Derives another value. `None` means that there was nothing to divide by.
    pub fn then<U>(self, derive: impl FnOnce(T) -> Option<U>) -> Value<U> {
        match self.last.map(derive) {
            Some(None) => Value::missing(self.status.map_or(Status::Idle, |status| status.max(Status::Idle))),
            last => Value { last: last.flatten(), status: self.status, coverage: self.coverage },
        }
    }
}
