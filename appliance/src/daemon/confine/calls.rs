//! Which system calls each process can make, by seccomp. Neither can run a program, make a socket,
//! signal or trace another process, or make memory executable.

use libseccomp::error::SeccompError;
use libseccomp::{ScmpAction, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall};

/// Memory, threads, time, and files and sockets that are open or that Landlock allows. A name that
/// an architecture lacks is passed over.
const BOTH: &str = "
    brk madvise mremap munmap
    futex futex_time64 rseq sched_getaffinity sched_yield set_robust_list exit exit_group
    restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack sigreturn
    clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 gettimeofday nanosleep time
    getcwd getegid getegid32 geteuid geteuid32 getgid getgid32 getpid getrandom gettid getuid getuid32
    close fcntl fcntl64 flock lseek _llseek read readv write writev recv recvfrom send sendto
    open openat getdents64 readlink readlinkat access faccessat faccessat2
    fstat fstat64 fstatat64 lstat lstat64 newfstatat stat stat64 statx";
pub(super) const LINE: &str = "
    ioctl poll ppoll ppoll_time64 accept4 sendmsg setsockopt shutdown wait4
    timer_create timer_delete timer_settime timer_settime64";
pub(super) const KEYS: &str =
    "fchown fchown32 fsync statfs statfs64 rename renameat renameat2 unlink unlinkat";

pub(super) fn restrict(extra: &str) -> Result<(), SeccompError> {
    // With this error a library falls back on an older call, as glibc does from clone3.
    let mut filter = ScmpFilterContext::new(ScmpAction::Errno(libc::ENOSYS))?;
    filter.set_ctl_tsync(true)?;
    let masked = |index, mask: i32, value: i32| {
        ScmpArgCompare::new(index, ScmpCompareOp::MaskedEqual(mask as u64), value as u64)
    };
    let own_id = rustix::process::getpid().as_raw_nonzero().get();
    let conditional = [
        ("mmap mmap2 mprotect", masked(2, libc::PROT_EXEC, 0)),
        ("clone", masked(0, libc::CLONE_THREAD, libc::CLONE_THREAD)),
        ("prctl", masked(0, i32::MAX, libc::PR_SET_NAME)),
        // For abort.
        ("tgkill", masked(0, i32::MAX, own_id)),
    ];
    let rules =
        conditional.iter().map(|(names, condition)| (*names, std::slice::from_ref(condition)));
    for (names, conditions) in rules.chain([(BOTH, &[][..]), (extra, &[])]) {
        for call in names.split_whitespace().filter_map(|name| ScmpSyscall::from_name(name).ok()) {
            filter.add_rule_conditional(ScmpAction::Allow, call, conditions)?;
        }
    }
    filter.load()
}
