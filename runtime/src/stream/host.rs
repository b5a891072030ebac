//! A stream on the CPU: a thread that takes jobs in order.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use crate::error::{Error, ErrorKind, Result};

type QueuedWork = Box<dyn FnOnce() -> Result<()> + Send>;

/// Not a channel, whose receiver would leave the waiting thread an allocation that leak checks report.
type Reply = Arc<OnceLock<Result<()>>>;

enum Message {
    Run(&'static str, QueuedWork),
    /// Asks for an answer once all before it is done: with the first failure since the last such, or without.
    Synchronize(Reply),
    Wait(Reply),
    Stop,
}

pub(super) struct HostQueue {
    messages: Sender<Message>,
    thread: Option<JoinHandle<()>>,
}

impl HostQueue {
    pub fn new() -> Result<Self> {
        let (messages, received) = mpsc::channel();
        let thread = thread::Builder::new().name("gearsmith-stream".into()).spawn(|| serve(received));
        let thread =
            thread.map_err(|error| Error::new(ErrorKind::Session, format_args!("cannot start a stream: {error}")))?;
        Ok(Self { messages, thread: Some(thread) })
    }

    pub fn push(&self, entry: &'static str, job: QueuedWork) {
        self.send(Message::Run(entry, job));
    }

    pub fn synchronize(&self) -> Result<()> {
        self.ask(Message::Synchronize)
    }

    pub fn wait(&self) {
        drop(self.ask(Message::Wait));
    }

    fn ask(&self, question: fn(Reply) -> Message) -> Result<()> {
        let reply = Reply::default();
        self.send(question(reply.clone()));
        reply.wait().clone()
    }

    fn send(&self, message: Message) {
        self.messages.send(message).expect("the thread runs until it is stopped");
    }
}

impl Drop for HostQueue {
    fn drop(&mut self) {
        self.send(Message::Stop);
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn serve(messages: mpsc::Receiver<Message>) {
    let mut outcome = Ok(());
    for message in messages {
        match message {
            Message::Run(entry, job) => {
                let run = || {
                    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|payload| Err(Error::panicked(&*payload)))
                };
                outcome = outcome.and_then(|()| run().map_err(|error| error.within(entry)));
            }
            Message::Synchronize(reply) => drop(reply.set(std::mem::replace(&mut outcome, Ok(())))),
            Message::Wait(reply) => drop(reply.set(Ok(()))),
            Message::Stop => return,
        }
    }
}
