//! Why something is not counted.

use nix::sys::resource::{Resource, getrlimit};

use crate::model::{Cause, Status};

/// A failure to count, as the status that values get and a message for the user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    /// What the values get.
    pub status: Status,
    /// The cause and the remedy, for the user. It is empty where the status says all.
    pub reason: String,
    /// What the stream is to say, where the status alone does not tell.
    pub cause: Option<Cause>,
    /// The limit on open files was reached. Only the owner of all groups can tell how many are
    /// needed.
    is_out_of_files: bool,
}

impl Fault {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self {
            status,
            reason: reason.into(),
            cause: None,
            is_out_of_files: false,
        }
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self::new(Status::Unsupported, reason)
    }

    pub fn caused(status: Status, cause: Cause) -> Self {
        Self {
            cause: Some(cause),
            ..status.into()
        }
    }

    pub(super) fn out_of_files() -> Self {
        Self {
            is_out_of_files: true,
            ..Status::Error.into()
        }
    }

    pub fn has_explanation(&self) -> bool {
        self.is_out_of_files || !self.reason.is_empty()
    }

    /// The cause and the remedy. `files_needed` is asked only if files are what was lacking.
    pub fn explain(self, files_needed: impl FnOnce() -> usize) -> String {
        if !self.is_out_of_files {
            return self.reason;
        }
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
        let needed = files_needed();
        format!(
            "the counters need {needed} open files, and the limit is {limit}: raise it with \
             `ulimit -n {needed}` (above the hard limit, as root), or watch fewer CPUs with -C"
        )
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        Self::new(status, "")
    }
}
