"""The system calls that a program may make. All others fail with EPERM.

Left out on purpose: sockets, new processes, signals to others, ptrace, namespaces, SysV and POSIX
IPC, keyrings, io_uring, file locks, and changes to modes, times, attributes, limits or priorities.
"""

import errno
import mmap
import os
import signal
import socket
import sys
import termios

from .._wire.blob import memory_file

_ALWAYS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile
    dup pipe pipe2 fsync fdatasync ftruncate fadvise64 copy_file_range
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2
    readlink readlinkat getdents getdents64 getcwd chdir fchdir umask
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    brk munmap mremap mprotect madvise msync mincore mbind get_mempolicy membarrier
    futex set_robust_list set_tid_address rseq arch_prctl sched_yield exit exit_group
    sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max
    sched_get_priority_min getcpu getrlimit getrusage times sysinfo uname getrandom
    getpid getppid gettid getuid geteuid getgid getegid getgroups getresuid getresgid
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend
    sigaltstack restart_syscall pause alarm setitimer getitimer
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    recvfrom sendto getsockname
"""
# What the NVIDIA driver adds. It listens on a socket, which is inert with no accept or connect.
_FOR_GPU = (
    "mmap memfd_create mlock munlock set_mempolicy bind listen setsockopt getsockopt shutdown"
)
# In case a driver needs more. A container has no other process or socket for these to reach.
_FOR_GPU_IN_CONTAINER = "ioctl fcntl prctl accept4 connect sendmsg recvmsg"
# The second byte of a request: those of nvidia-uvm, of nvidiactl and the cards, and of WSL's dxg.
_GPU_IOCTL_TYPES = (0x00, 0x07, ord("F"), ord("G"))
# Stands for the child's process id, which is not known when the filter is compiled.
_OWN_PID = 0x7E57AB1E
# A copy of the output pipe that the program cannot close, so the pipe's end means its exit.
LIFELINE = 3
_CLONE_THREAD = 0x10000
_FCNTL_COMMANDS = (0, 1, 2, 3, 4, 1030)  # Duplicating, and getting and setting flags.
_THREAD_NAME_OPTIONS = (15, 16)


def compile_filter(gpu: bool, in_container: bool) -> bytes:
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))

    def allow(names: str, *conditions: tuple[int, ...]) -> None:
        for name in names.split():
            if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
                rules.add_rule(seccomp.ALLOW, name, *(seccomp.Arg(*c) for c in conditions))

    equals, masked = seccomp.EQ, seccomp.MASKED_EQ
    allow(_ALWAYS)
    allow("clone", (0, masked, _CLONE_THREAD, _CLONE_THREAD))
    # Its flags are out of a filter's sight; ENOSYS makes libc fall back to clone.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    for name, position in (("close", 0), ("dup2 dup3", 1)):
        # Masks, because the kernel ignores the upper half of these arguments.
        for bit in (1 << shift for shift in range(32)):
            allow(name, (position, masked, bit, ~LIFELINE & bit))
    # SIGKILL is how the kernel reports a lack of memory, so a program may not imitate it.
    allow("kill", (0, equals, _OWN_PID), (1, seccomp.NE, signal.SIGKILL))
    allow("tgkill", (0, equals, _OWN_PID), (2, seccomp.NE, signal.SIGKILL))
    allow("prlimit64", (0, equals, 0), (2, equals, 0))
    allow("socketpair", (0, equals, socket.AF_UNIX), (1, masked, 0xF, socket.SOCK_STREAM))
    for name, flags in (("open", 1), ("openat", 2)):
        # Before Linux 6.2, Landlock lets O_RDONLY | O_TRUNC empty any readable file.
        allow(name, (flags, masked, os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            allow(name, (flags, masked, os.O_ACCMODE, mode))
    if gpu:
        allow(_FOR_GPU)
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            allow("socket", (0, equals, socket.AF_UNIX), (1, masked, 0xF, kind))
    else:
        # Memory that is both shared and anonymous would escape the count.
        for flag in (mmap.MAP_SHARED, mmap.MAP_ANONYMOUS):
            allow("mmap", (3, masked, flag, 0))
    if gpu and in_container:
        allow(_FOR_GPU_IN_CONTAINER)
    else:
        if gpu:
            # The driver looks for its optional daemons, and goes on if they are not there.
            rules.add_rule(seccomp.ERRNO(errno.ENOENT), "connect")
            for number in _GPU_IOCTL_TYPES:
                allow("ioctl", (1, masked, 0xFF00, number << 8))
        for request in (termios.TCGETS, termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO):
            allow("ioctl", (1, equals, request))
        for command in _FCNTL_COMMANDS:
            allow("fcntl", (1, equals, command))
        for option in _THREAD_NAME_OPTIONS:
            allow("prctl", (0, equals, option))
    with os.fdopen(memory_file(), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def for_this_process(compiled: bytes) -> bytes:
    placeholder, pid = (number.to_bytes(4, sys.byteorder) for number in (_OWN_PID, os.getpid()))
    return compiled.replace(placeholder, pid)
