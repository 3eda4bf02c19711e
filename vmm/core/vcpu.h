/* The threads that run a VM's vCPUs. All of this is called by the main thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "vmm/arch/vm.h"
#include "vmm/core/ending.h"

struct vcpu {
    int fd;
    struct kvm_run *run;
    struct devices *devices;
    struct ending *ending;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    pid_t thread_id;
    bool may_run;
    bool parked;
};

struct vcpus {
    struct vcpu each[MONITOR_MAX_CPUS];
    unsigned count;
};

/* Starts a thread for each vCPU, which confines itself and stays paused. A thread that cannot
 * confine itself, or whose guest dies, declares the ending and never runs again. */
int vcpus_start(struct vcpus *vcpus, const struct vm *vm, struct devices *devices,
                struct ending *ending, struct error *error);

/* Returns once they are out of the guest with no exit half served, so that KVM's state is whole. */
void vcpus_pause(struct vcpus *vcpus);
void vcpus_resume(struct vcpus *vcpus);

/* Whether every vCPU has stopped for good. KVM does not tell: it takes such a halt for a sleep. */
bool vcpus_are_stopped(struct vcpus *vcpus);
