//! A stream on the CPU: a thread that takes jobs in order.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use crate::error::{Error, ErrorKind, Result};

type Job = Box<dyn FnOnce() -> Result<()> + Send>;

enum Message {
    Run(&'static str, Job),
    /// Asks for an answer once all before it is done: with the first failure since the last such, or without.
    Synchronize(Sender<Result<()>>),
    Wait(Sender<Result<()>>),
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

    pub fn push(&self, entry: &'static str, job: Job) {
        self.send(Message::Run(entry, job));
    }

    pub fn synchronize(&self) -> Result<()> {
        self.ask(Message::Synchronize)
    }

    pub fn wait(&self) {
        drop(self.ask(Message::Wait));
    }

    fn ask(&self, question: fn(Sender<Result<()>>) -> Message) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        self.send(question(reply));
        answer.recv().expect("the thread answers until it is stopped")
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
            Message::Synchronize(reply) => drop(reply.send(std::mem::replace(&mut outcome, Ok(())))),
            Message::Wait(reply) => drop(reply.send(Ok(()))),
            Message::Stop => return,
        }
    }
}
