"""QEMU's `microvm` machine, with Mayfly's kernel and image and all that it can do without."""

import shutil
import sysconfig
from pathlib import Path

from contest import Skipped, Stage
from report import Host

QEMU = "qemu-system-x86_64"
# Its firmware, and the module of an accelerator that it loads even under KVM.
QEMU_FILES = ("/usr/share/qemu", "/usr/share/seabios",
              f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/qemu/accel-tcg-x86_64.so")
VIRTIOFSD = ("/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd")
# The size of a job's VM by default, less the room for its kernel.
MEMORY = "2G"
# The PIT stays: without it this machine's guest gets no timer interrupts.
MACHINE = "microvm,acpi=off,pic=off,rtc=off,x-option-roms=off,auto-kernel-cmdline=off"
KERNEL_OPTIONS = " ".join([
    "console=ttyS0 loglevel=0 panic=-1 reboot=t tsc=reliable swiotlb=noforce",
    # QEMU would add this after the "--", where it is an argument of init's.
    "virtio_mmio.device=512@0xfeb00000:5",
    "root=/dev/vda rootfstype=erofs ro",
])


def find_virtiofsd() -> str:
    for path in filter(shutil.which, VIRTIOFSD):
        return path
    raise Skipped("virtiofsd is not installed")


def qemu_command(stage: Stage, shell_command: str, file_server: Path | None = None) -> list[str]:
    """Boots, runs a command that has no double quote in it, and exits. Its output is QEMU's."""
    image = str(stage.lib / "images/python/rootfs.erofs").replace(",", ",,")
    init = f'init=/bin/sh -- -c "{shell_command}; busybox reboot -f"'
    sharing = []
    if file_server:
        init = f"virtio_mmio.device=512@0xfeb00200:6 {init}"
        sharing = ["-object", f"memory-backend-memfd,id=ram,size={MEMORY},share=on",
                   "-global", "virtio-mmio.force-legacy=false",
                   "-M", "memory-backend=ram", "-chardev", f"socket,id=server,path={file_server}",
                   "-device", "vhost-user-fs-device,chardev=server,tag=share,bus=virtio-mmio-bus.1"]
    # As for Mayfly's own guests: see "Faults of the emulator" in docs/rig.md.
    in_rig = "clearcpuid=cx16" if Host.this().rig else ""
    return [
        QEMU, "-accel", "kvm", "-cpu", "host", "-M", MACHINE, "-m", MEMORY,
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
        "-kernel", str(stage.lib / "vmlinux"), "-append", f"{KERNEL_OPTIONS} {in_rig} {init}",
        "-drive", f"id=image,file={image},format=raw,if=none,readonly=on",
        "-device", "virtio-blk-device,drive=image,bus=virtio-mmio-bus.0", *sharing,
    ]
