//! Which system calls each process can make, by seccomp. None can run a program, signal or trace
//! another process, or make memory executable. Only a port process that must connect can make a socket.

use libseccomp::error::SeccompError;
use libseccomp::{ScmpAction, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall};

/// Memory, threads, time, and files and sockets that are open. A name that an architecture lacks
/// is passed over.
const ALL: &str = "
    brk madvise mremap munmap
    futex futex_time64 rseq sched_getaffinity sched_yield set_robust_list exit exit_group
    restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack sigreturn
    clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 gettimeofday nanosleep time
    getcwd getegid getegid32 geteuid geteuid32 getgid getgid32 getpid getrandom gettid getuid getuid32
    close flock lseek _llseek read readv write writev recv recvfrom send sendto";
const FILES: &str = "
    getdents64 readlink readlinkat access faccessat faccessat2
    fstat fstat64 fstatat64 lstat lstat64 newfstatat stat stat64 statx";
/// None of these takes the name of a file, so the keys are out of reach even without Landlock.
const LINE: &str = "
    epoll_ctl epoll_pwait epoll_wait poll ppoll ppoll_time64
    accept4 recvmsg sendmsg setsockopt shutdown wait4
    timer_create timer_delete timer_settime timer_settime64 timerfd_settime timerfd_settime64";
const PORTS: &str = "sendmsg";
/// To connect, and to ask a name server.
const CONNECTING: &str = "
    connect getpeername getsockname getsockopt setsockopt recvmsg sendmmsg
    poll ppoll ppoll_time64 uname";
const KEYS: &str =
    "fchmod fchown fchown32 fsync statfs statfs64 rename renameat renameat2 unlink unlinkat";
/// Others could have the kernel signal another process.
const FCNTL_COMMANDS: [i32; 5] =
    [libc::F_GETFD, libc::F_SETFD, libc::F_GETFL, libc::F_SETFL, libc::F_DUPFD_CLOEXEC];
/// The octet that all of a terminal's `ioctl` requests share.
const TERMINAL_REQUESTS: (i32, i32) = (0xFF00, 0x5400);

fn masked(index: u32, (mask, value): (i32, i32)) -> ScmpArgCompare {
    ScmpArgCompare::new(index, ScmpCompareOp::MaskedEqual(mask as u64), value as u64)
}

/// Calls, and what one of their arguments must be.
type Conditional = (&'static str, ScmpArgCompare);

fn terminal_requests() -> Conditional {
    ("ioctl", masked(1, TERMINAL_REQUESTS))
}

/// Before Linux 6.2, Landlock does not stop a file being emptied.
fn opening() -> [Conditional; 2] {
    [("open", masked(1, (libc::O_TRUNC, 0))), ("openat", masked(2, (libc::O_TRUNC, 0)))]
}

pub(super) fn restrict_line() -> Result<(), SeccompError> {
    let asking_who_connected = ("getsockopt", masked(2, (i32::MAX, libc::SO_PEERCRED)));
    restrict(&[ALL, LINE], [terminal_requests(), asking_who_connected])
}

pub(super) fn restrict_ports(connects: bool) -> Result<(), SeccompError> {
    let conditional = opening().into_iter().chain([terminal_requests()]);
    if !connects {
        return restrict(&[ALL, FILES, PORTS], conditional);
    }
    let sockets =
        [libc::AF_INET, libc::AF_INET6].map(|family| ("socket", masked(0, (i32::MAX, family))));
    restrict(&[ALL, FILES, PORTS, CONNECTING], conditional.chain(sockets))
}

pub(super) fn restrict_keys() -> Result<(), SeccompError> {
    restrict(&[ALL, FILES, KEYS], opening())
}

fn restrict(
    always: &[&str],
    extra_if: impl IntoIterator<Item = Conditional>,
) -> Result<(), SeccompError> {
    // With this error a library falls back on an older call, as glibc does from clone3.
    let mut filter = ScmpFilterContext::new(ScmpAction::Errno(libc::ENOSYS))?;
    filter.set_ctl_tsync(true)?;
    let own_id = rustix::process::getpid().as_raw_nonzero().get();
    let mut conditional = vec![
        ("mmap mmap2 mprotect", masked(2, (libc::PROT_EXEC, 0))),
        ("clone", masked(0, (libc::CLONE_THREAD, libc::CLONE_THREAD))),
        ("prctl", masked(0, (i32::MAX, libc::PR_SET_NAME))),
        // For abort.
        ("tgkill", masked(0, (i32::MAX, own_id))),
    ];
    conditional.extend(FCNTL_COMMANDS.map(|name| ("fcntl fcntl64", masked(1, (i32::MAX, name)))));
    conditional.extend(extra_if);
    let rules =
        conditional.iter().map(|(names, condition)| (*names, std::slice::from_ref(condition)));
    for (names, conditions) in rules.chain(always.iter().map(|&names| (names, &[][..]))) {
        for call in names.split_whitespace().filter_map(|name| ScmpSyscall::from_name(name).ok()) {
            filter.add_rule_conditional(ScmpAction::Allow, call, conditions)?;
        }
    }
    filter.load()
}
