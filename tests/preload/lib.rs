//! Faults below a process, for which this library is loaded with `LD_PRELOAD`.
//!
//! **Invariant:** each function does what libc's own does, unless a variable asks for a fault.
//!
//! | Variable | Fault |
//! |---|---|
//! | `POWER_CUT_FOLDER` | What is synced is kept, for a power cut |
//! | `STALL_SYNCS_WHILE` | Each sync waits while the file that it names exists |
//! | `FAIL_SYNCS_NAMED_IN` | A sync fails if its file's name starts with the text of the file that it names |
//! | `DROP_ONE_PACKET_IN` | Each IPv4 socket loses that share of what reaches it |
//! | `BLOCK_PORTS_IN` | No IPv4 connection is made to a port that is listed in the file that it names |
//! | `REDIRECT_IP` | With `FROM=TO`, a connection to one IPv4 address goes to the same port of the other |

mod firewall;
mod packet_loss;
mod power_cut;
mod redirect;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::time::Duration;
use std::{env, fs, mem, thread};

use crate::redirect::SocketAddress;

const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(20);
const AF_INET: c_int = 2;
const EIO: c_int = 5;
const EHOSTUNREACH: c_int = 113;

/// Stands in for libc's `fsync`.
#[expect(unsafe_code, reason = "it replaces a function of libc")]
#[unsafe(no_mangle)]
pub extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(c"fsync", descriptor)
}

/// Stands in for libc's `fdatasync`.
#[expect(unsafe_code, reason = "it replaces a function of libc")]
#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(c"fdatasync", descriptor)
}

/// Stands in for libc's `socket`.
///
/// # Panics
///
/// If packets are to be dropped, and cannot be.
#[expect(unsafe_code, reason = "it replaces a function of libc")]
#[unsafe(no_mangle)]
pub extern "C" fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
    type Function = extern "C" fn(c_int, c_int, c_int) -> c_int;

    // SAFETY: that is the type of libc's function.
    let real = unsafe { mem::transmute::<NonNull<c_void>, Function>(replaced(c"socket")) };
    let descriptor = real(domain, kind, protocol);
    if domain == AF_INET && descriptor >= 0 {
        // SAFETY: it has just been opened, and nobody else knows of it yet.
        let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
        packet_loss::filter(socket).expect("a socket takes a filter");
    }
    descriptor
}

/// Stands in for libc's `connect`.
///
/// # Safety
///
/// `address` points to a socket address of `length` bytes.
#[expect(unsafe_code, reason = "it replaces a function of libc")]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn connect(descriptor: c_int, address: *const u16, length: u32) -> c_int {
    type Function = unsafe extern "C" fn(c_int, *const u16, u32) -> c_int;

    // SAFETY: every address begins with its family, and an IPv4 address goes on with its port.
    let port = unsafe { (c_int::from(*address) == AF_INET).then(|| u16::from_be(*address.add(1))) };
    if port.is_some_and(firewall::blocks) {
        return fail_with(EHOSTUNREACH);
    }
    // SAFETY: there is a port only if it is an IPv4 address, which is that long.
    let other =
        port.and_then(|_| redirect::redirected(unsafe { address.cast::<SocketAddress>().read() }));
    let address = other.as_ref().map_or(address, |other| other.as_ptr());
    // SAFETY: that is the type of libc's function, whose terms the caller has met.
    unsafe {
        let real = mem::transmute::<NonNull<c_void>, Function>(replaced(c"connect"));
        real(descriptor, address, length)
    }
}

/// The real call follows, so that a sync takes as long as it would.
#[expect(unsafe_code, reason = "it calls the function that was replaced")]
fn sync(name: &CStr, descriptor: c_int) -> c_int {
    type Function = extern "C" fn(c_int) -> c_int;

    stall();
    if must_fail(descriptor) {
        return fail_with(EIO);
    }
    power_cut::keep(descriptor).expect("what is synced can be kept");
    // SAFETY: that is the type of both of libc's functions.
    let real = unsafe { mem::transmute::<NonNull<c_void>, Function>(replaced(name)) };
    real(descriptor)
}

fn must_fail(descriptor: c_int) -> bool {
    let matches = || {
        let prefix = fs::read_to_string(env::var_os("FAIL_SYNCS_NAMED_IN")?).ok()?;
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
        // The file is empty for a moment while it is written.
        Some(!prefix.is_empty() && path.file_name()?.to_str()?.starts_with(&prefix))
    };
    matches().unwrap_or(false)
}

#[expect(unsafe_code, reason = "it sets `errno`")]
fn fail_with(code: c_int) -> c_int {
    unsafe extern "C" {
        fn __errno_location() -> *mut c_int;
    }

    // SAFETY: that is this thread's `errno`.
    unsafe { *__errno_location() = code };
    -1
}

fn stall() {
    let Some(switch) = env::var_os("STALL_SYNCS_WHILE") else { return };
    while Path::new(&switch).exists() {
        thread::sleep(STALL_CHECK_INTERVAL);
    }
}

#[expect(unsafe_code, reason = "it asks the dynamic linker")]
fn replaced(name: &CStr) -> NonNull<c_void> {
    const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
    unsafe extern "C" {
        fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    }

    // SAFETY: `name` ends in a zero.
    NonNull::new(unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }).expect("libc has the function")
}
