//! How messages get from whoever makes them to those who use them: mailboxes, consumer threads and
//! recordings.

mod consumers;
mod mailbox;
mod publisher;
pub mod recording;

pub use consumers::{Consumers, Ended, Purpose};
pub use mailbox::{Inbox, Mailbox};
pub use publisher::Publisher;
