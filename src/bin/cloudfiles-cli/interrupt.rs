//! SIGINT and SIGTERM, which cancel the running statement.

use std::io;

use tokio::sync::broadcast;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
}

impl Signal {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Interrupt => 130,
            Self::Terminate => 143,
        }
    }
}

pub struct Signals(broadcast::Sender<Signal>);

impl Signals {
    /// A signal that comes while no statement is running ends the process.
    pub fn listen() -> io::Result<Self> {
        let sender = broadcast::Sender::new(1);
        let forward = |signal: Signal, sender: broadcast::Sender<Signal>| {
            move || sender.send(signal).unwrap_or_else(|_| std::process::exit(signal.exit_code().into()))
        };
        #[cfg(unix)]
        for (kind, signal) in [
            (tokio::signal::unix::SignalKind::interrupt(), Signal::Interrupt),
            (tokio::signal::unix::SignalKind::terminate(), Signal::Terminate),
        ] {
            let (mut arrivals, forward) = (tokio::signal::unix::signal(kind)?, forward(signal, sender.clone()));
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    forward();
                }
            });
        }
        #[cfg(not(unix))]
        {
            let forward = forward(Signal::Interrupt, sender.clone());
            tokio::spawn(async move {
                while tokio::signal::ctrl_c().await.is_ok() {
                    forward();
                }
            });
        }
        Ok(Self(sender))
    }

    /// Runs `work`, unless a signal comes first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, Signal> {
        let mut signals = self.0.subscribe();
        tokio::select! {
            done = work => Ok(done),
            signal = signals.recv() => Err(signal.unwrap_or(Signal::Terminate)),
        }
    }
}
