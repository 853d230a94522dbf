//! Resets in two steps through `Pool`, on real threads and sockets.

use crate::fake::{ms, secs};
use millpond::{Builder, Call, EventKind, Factory, Hook, Pool, Reset};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, ThreadId};

const GOOD: u8 = b'+';

struct Client {
    socket: UnixStream,
    is_clean: bool,
    reply_read_on: Option<ThreadId>,
}

fn send_reset(client: &mut Client, _: &Call) -> io::Result<Reset> {
    client.is_clean = false;
    client.socket.write_all(&[GOOD]).map(|()| Reset::Pending)
}

fn read_reply(client: &mut Client, call: &Call) -> io::Result<Reset> {
    let left = call.remaining();
    client.socket.set_nonblocking(left.is_some_and(|it| it.is_zero()))?;
    client.socket.set_read_timeout(left.filter(|it| !it.is_zero()))?;
    let mut reply = [0];
    match client.socket.read_exact(&mut reply) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Reset::Pending),
        other => other?,
    }
    assert_eq!(reply, [GOOD], "a bad reply");
    (client.is_clean, client.reply_read_on) = (true, Some(thread::current().id()));
    Ok(Reset::Done)
}

/// A pool's builder, and the server's end of each connection that it makes.
fn clients() -> (Builder<impl Factory<Resource = Client>>, Receiver<UnixStream>) {
    let (accept, accepted) = mpsc::channel();
    let connect = move |_: &Call| {
        let (socket, server) = UnixStream::pair()?;
        accept.send(server).map_err(io::Error::other)?;
        Ok::<_, io::Error>(Client { socket, is_clean: true, reply_read_on: None })
    };
    (Pool::builder(connect).reset_in_two_steps(send_reset, read_reply), accepted)
}

/// Answers each reset, some of them late and a few badly.
fn serve_unevenly(accepted: Receiver<UnixStream>) {
    let serve = |mut server: UnixStream| -> io::Result<()> {
        loop {
            server.read_exact(&mut [0])?;
            match fastrand::u32(..200) {
                0 => return Ok(()),
                1 => thread::sleep(ms(15)),
                _ => {}
            }
            server.write_all(&[GOOD])?;
        }
    };
    thread::spawn(move || accepted.iter().for_each(|it| drop(thread::spawn(move || serve(it)))));
}

#[test]
fn a_release_returns_before_its_reply_and_the_next_loan_does_not() {
    let (builder, accepted) = clients();
    let pool = builder.max_size(1).hook_timeout(None).build().unwrap();
    pool.acquire().unwrap().release();
    let mut server = accepted.recv().unwrap();
    server.read_exact(&mut [0]).unwrap();
    assert!(pool.try_acquire().unwrap().is_none());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| pool.acquire().unwrap().is_clean);
        while pool.stats().waiting == 0 {
            thread::sleep(ms(1));
        }
        server.write_all(&[GOOD]).unwrap();
        assert!(waiter.join().unwrap());
    });
    assert_eq!(pool.stats().created, 1);
}

#[test]
fn the_next_borrower_reads_a_reply_that_has_come() {
    let (builder, accepted) = clients();
    let pool = builder.max_size(1).build().unwrap();
    pool.open().unwrap();
    let mut server = accepted.recv().unwrap();
    server.write_all(&[GOOD; 100]).unwrap();
    let on_this_thread =
        |_: &u32| pool.acquire().unwrap().reply_read_on == Some(thread::current().id());
    // A job gets there first only if this thread stalls for a quarter of a second.
    assert!((0..100).filter(on_this_thread).count() > 90);
}

#[test]
fn a_panic_while_reading_a_reply_costs_only_that_resource() {
    let (builder, accepted) = clients();
    let pool = builder.max_size(1).build().unwrap();
    let lease = pool.acquire().unwrap();
    let mut server = accepted.recv().unwrap();
    server.write_all(b"-").unwrap();
    lease.release();
    assert!(pool.acquire().unwrap().is_clean);
    assert_eq!(pool.stats().created, 2);
}

#[test]
fn a_reply_that_never_comes_ends_at_hook_timeout() {
    for keeps_its_deadline in [true, false] {
        let (builder, _accepted) = clients();
        let finish = move |client: &mut Client, call: &Call| {
            if keeps_its_deadline {
                return read_reply(client, call);
            }
            client.socket.read_exact(&mut [0]).map(|()| Reset::Done)
        };
        let (tell, events) = mpsc::channel();
        let pool = builder
            .hook_timeout(ms(30))
            .reset_in_two_steps(|_, _| Ok(Reset::Deferred), finish)
            .abort(|client| {
                let socket = client.socket.try_clone().unwrap();
                move |_: &Call| socket.shutdown(Shutdown::Both)
            })
            .on_event(move |event| _ = tell.send(event.kind.clone()))
            .build()
            .unwrap();
        pool.acquire().unwrap().release();
        let mut kinds = std::iter::repeat_with(|| events.recv_timeout(secs(10)).unwrap());
        assert!(kinds.any(|kind| matches!(kind, EventKind::HookFailure(Hook::Reset))));
        assert_eq!(pool.close().outstanding, 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn threads_and_cancelled_tasks_get_only_clean_resources() {
    let (builder, accepted) = clients();
    serve_unevenly(accepted);
    let pool = builder.max_size(3).build().unwrap();
    let mut borrowers = Vec::new();
    for _ in 0..4 {
        let pool = pool.clone();
        let borrow = move || (0..500).for_each(|_| assert!(pool.acquire().unwrap().is_clean));
        borrowers.push(tokio::task::spawn_blocking(borrow));
    }
    for _ in 0..2000 {
        let pool = pool.clone();
        let task =
            tokio::spawn(async move { assert!(pool.acquire_async().await.unwrap().is_clean) });
        if fastrand::bool() {
            tokio::task::yield_now().await;
            task.abort();
        }
        borrowers.push(task);
    }
    for borrower in borrowers {
        assert!(borrower.await.err().is_none_or(|error| error.is_cancelled()));
    }
    assert_eq!(pool.close().outstanding, 0);
    let stats = pool.stats();
    assert!(stats.acquired > 2500 && stats.created == stats.destroyed, "{stats:?}");
}
