//! Sixteen threads share four connections to a server that is slow to greet.

use millpond::{BoxError, Call, Pool};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

const THREADS: usize = 16;
const REQUESTS_EACH: usize = 50;
const HANDSHAKE: Duration = Duration::from_millis(5);

fn start_echo_server() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || {
                thread::sleep(HANDSHAKE);
                io::copy(&mut &client, &mut &client)
            });
        }
    });
    Ok(address)
}

fn request(socket: &mut TcpStream) -> Result<(), BoxError> {
    socket.write_all(b"ping")?;
    Ok(socket.read_exact(&mut [0; 4])?)
}

fn timed(serve: impl Fn() -> Result<(), BoxError> + Sync) -> Duration {
    let began = Instant::now();
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (0..REQUESTS_EACH).for_each(|_| serve().expect("an echo")));
        }
    });
    began.elapsed()
}

fn main() -> Result<(), BoxError> {
    let address = start_echo_server()?;
    let pool = Pool::builder(move |_: &Call| TcpStream::connect(address)).max_size(4).build()?;

    let without = timed(|| request(&mut TcpStream::connect(address)?));
    let with = timed(|| pool.with(request));

    let stats = pool.stats();
    println!("Rust: {} requests from {THREADS} threads", stats.acquired);
    println!("  without a pool: {:4} connections, {without:.0?}", THREADS * REQUESTS_EACH);
    println!("  with millpond:  {:4} connections, {with:.0?}", stats.created);
    Ok(())
}
