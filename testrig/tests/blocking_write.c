/* Preloaded into ssppd, this makes the pseudo-terminal $SLOW_PORT act like a PL011 in RS-485 mode:
 * a write puts its bytes out, and only returns later. Here that is when the pipe $GATE gives a
 * byte or is closed. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/serial.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned int slow_device;
static int gate;

__attribute__((constructor)) static void start(void) {
    struct stat port;
    stat(getenv("SLOW_PORT"), &port);
    slow_device = port.st_rdev;
    gate = open(getenv("GATE"), O_RDONLY);
}

/* The line process may not call fstat. */
static int is_slow(int descriptor) {
    unsigned int device;
    return syscall(SYS_ioctl, descriptor, TIOCGDEV, &device) == 0 && device == slow_device;
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (request == TIOCGRS485 && is_slow(descriptor)) {
        *(struct serial_rs485 *)argument = (struct serial_rs485){.flags = SER_RS485_ENABLED};
        return 0;
    }
    return syscall(SYS_ioctl, descriptor, request, argument);
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
    int blocks = is_slow(descriptor);
    ssize_t written = syscall(SYS_write, descriptor, bytes, count);
    char token;
    if (blocks) syscall(SYS_read, gate, &token, 1);
    return written;
}
