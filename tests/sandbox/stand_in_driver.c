/* Stands in for libcuda and NVML, with three cards. Its cuInit asks of the system what the real
 * one is reported to ask, and fails like it, with 304, if any of that is refused. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *card) { *card = index; return 0; }
int nvmlDeviceGetUUID(long card, char *text, unsigned size) {
    snprintf(text, size, "GPU-%ld", card);
    return 0;
}
int nvmlDeviceGetMemoryInfo(long card, unsigned long long *memory) {
    memory[0] = (card == 1 ? 40ULL : 80ULL) << 30;
    memory[1] = (card == 1 ? 30ULL : 10ULL) << 30;
    memory[2] = memory[0] - memory[1];
    return 0;
}

#define NEED(condition) if (!(condition)) { perror(#condition); return 304; }

static void *name_thread(void *unused) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", gettid());
    return fopen(path, "w");
}

int cuInit(unsigned flags) {
    /* The test makes the device file in DEVICES, and only a container has it in /dev. */
    int device = open(DEVICES "/nvidiactl", O_RDWR);
    if (device < 0) device = open("/dev/nvidiactl", O_RDWR);
    NEED(device >= 0);
    NEED(ioctl(device, _IOWR('F', 0xd2, char[72]), NULL) < 0 && errno == ENOTTY);
    NEED(ioctl(device, 0x30000001, NULL) < 0 && errno == ENOTTY);
    NEED(fopen("/proc/devices", "r") && fopen("/proc/sys/vm/mmap_min_addr", "r"));
    NEED(mmap(NULL, 1ULL << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    NEED(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    NEED(memfd_create("cuda", 0) >= 0);

    struct sockaddr_un daemon = {AF_UNIX, DEVICES "/mps"}, own = {AF_UNIX};
    int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), on = 1;
    NEED(setsockopt(channel, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0);
    NEED(connect(channel, (void *)&daemon, sizeof daemon) < 0 && errno == ENOENT);
    channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    sprintf(own.sun_path + 1, "stand-in-%d", getpid());
    NEED(bind(channel, (void *)&own, sizeof own) == 0 && listen(channel, 1) == 0);

    pthread_t thread;
    void *named;
    NEED(!pthread_create(&thread, NULL, name_thread, NULL) && !pthread_join(thread, &named) && named);
    return 0;
}

int cuGetErrorName(int code, const char **name) { *name = "CUDA_ERROR_OPERATING_SYSTEM"; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = malloc(1); return 0; }
int cuCtxSetCurrent(void *context) { return context ? 0 : 201; }
int cuMemAlloc_v2(void **address, size_t size) { *address = calloc(1, size); return 0; }
int cuMemsetD32_v2(unsigned *address, unsigned value, size_t count) { *address = value; return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
