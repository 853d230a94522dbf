//! Usage: millpond-relay COMMAND...
//!
//! Runs COMMAND beside a relay to the port `MILLPOND_DIRECT_PORT`, which delays each direction by a
//! millisecond. COMMAND finds the relay at `MILLPOND_FAR_PORT`.

use std::io::{Read, Result, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::process::{Command, ExitCode};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};
use std::{env, thread};

const DELAY: Duration = Duration::from_millis(1);

/// With a thread at each end, so that bytes in flight do not hold up those behind them.
fn carry(mut from: TcpStream, mut to: TcpStream) -> Result<()> {
    to.set_nodelay(true)?;
    let (sender, in_flight) = channel();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + DELAY, buffer[..count].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}

fn relay(listener: &TcpListener, server_port: u16) -> Result<()> {
    listener.incoming().try_for_each(|client| {
        let (client, server) = (client?, TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?);
        carry(client.try_clone()?, server.try_clone()?)?;
        carry(server, client)
    })
}

fn main() -> Result<ExitCode> {
    let server_port = env::var("MILLPOND_DIRECT_PORT").ok().and_then(|port| port.parse().ok());
    let server_port = server_port.expect("run this under tests/servers/run.py");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port().to_string();
    thread::spawn(move || relay(&listener, server_port).expect("the relay failed"));

    let mut words = env::args_os().skip(1);
    let mut command = Command::new(words.next().expect("usage: millpond-relay COMMAND..."));
    let status = command.args(words).env("MILLPOND_FAR_PORT", port).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
