"""Edits to the monitor's snapshots that leave their checksums good."""
import struct
import zlib

HEADER_SIZE = 4096
PARTS = ["mp_state", "regs", "sregs", "xsave", "xcrs", "debugregs", "lapic"]


def flipped(data, offset, bits=1):
    return data[:offset] + bytes([data[offset] ^ bits]) + data[offset + 1:]


def with_header_field(image, offset, value):
    header = bytearray(image[:HEADER_SIZE - 4])
    struct.pack_into("<I", header, offset, value)
    return bytes(header) + struct.pack("<I", zlib.crc32(header)) + image[HEADER_SIZE:]


def with_state(image, change):
    size, = struct.unpack_from("<I", image, 40)
    state = change(image[HEADER_SIZE:HEADER_SIZE + size])
    image = image[:HEADER_SIZE] + state + image[HEADER_SIZE + size:]
    return with_header_field(image, 44, zlib.crc32(state))


class FirstVcpu:
    """A snapshot's first vCPU on x86-64: KVM's structs in `parts`, and its MSRs by number."""

    def __init__(self, image):
        self.image = image
        self.state = bytearray(image[HEADER_SIZE:HEADER_SIZE + self.word(image, 40)])
        cpuid = 4 + self.word(self.state, 0)
        rate = cpuid + 4 + 28 * self.word(self.state, cpuid)
        self.tsc_khz = self.word(self.state, rate)
        self.parts, offset = {}, rate + 4
        for name in PARTS:
            start = offset + 4
            offset = start + self.word(self.state, offset)
            self.parts[name] = memoryview(self.state)[start:offset]
        self.msrs_start = offset + 4
        self.msrs_end = self.msrs_start + 12 * self.word(self.state, offset)
        self.msrs = dict(struct.iter_unpack("<IQ", self.state[self.msrs_start:self.msrs_end]))

    @staticmethod
    def word(data, offset):
        return struct.unpack_from("<I", data, offset)[0]

    def edited_image(self):
        """The number of MSRs must be what it was."""
        msrs = b"".join(struct.pack("<IQ", *entry) for entry in self.msrs.items())
        self.state[self.msrs_start:self.msrs_end] = msrs
        return with_state(self.image, lambda _: bytes(self.state))
