/* A QEMU plugin. At each getppid() of the guest, it prints the calling thread's instructions so far.
 * Distributions ship no header for plugins, so the few functions that it needs are declared here. */

#include <inttypes.h>
#include <stdio.h>

#define GETPPID 173 /* on ARM64 */

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*callback)(unsigned, void *), int flags,
                                          void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*callback)(uint64_t, unsigned, int64_t));
size_t qemu_plugin_tb_n_insns(const void *block);

int qemu_plugin_version = 1; /* QEMU 7's */
static _Thread_local uint64_t count;

static void executed(unsigned cpu, void *instructions) { count += (uintptr_t)instructions; }

static void translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number) {
    if (number == GETPPID) fprintf(stderr, "instructions %" PRIu64 "\n", count);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
