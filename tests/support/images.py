"""Makes tars and images, good and bad, and reads back what was imported."""
import gzip
import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

from support.command import complaint
from support.host import PLATFORM

MTIME = 1_600_000_000


def entry(name, kind, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(content), MTIME
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def file(name, content=b"", **fields):
    return entry(name, tarfile.REGTYPE, content, **fields)


def folder(name, mode=0o755, **fields):
    return entry(name, tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target, **fields):
    return entry(name, tarfile.SYMTYPE, linkname=str(target), **fields)


def hardlink(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def attributes(named):
    """The fields that give an entry these extended attributes."""
    return {"pax_headers": {f"SCHILY.xattr.{name}": value.decode(errors="surrogateescape")
                            for name, value in named.items()}}


# One static program: an image of it has no /bin/sh, libc, /etc/passwd or mount point.
BUSYBOX = file("busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755)


def tar(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, architecture=PLATFORM, diff_ids=None, **settings):
    return json.dumps({
        "os": "linux", "architecture": architecture, "config": settings,
        "rootfs": {"type": "layers", "diff_ids": diff_ids or [digest(layer) for layer in layers]},
    }).encode()


class Layout:
    """An OCI layout in a folder."""

    def __init__(self, path):
        self.path, self.tagged = path, []
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob_path(self, descriptor):
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def blob(self, kind, data):
        descriptor = {"mediaType": "application/vnd.oci.image." + kind, "digest": digest(data),
                      "size": len(data)}
        self.blob_path(descriptor).write_bytes(data)
        return descriptor

    def document(self, kind, **fields):
        return self.blob(kind + ".v1+json", json.dumps({"schemaVersion": 2, **fields}).encode())

    def image(self, *layers, **settings):
        self.config = self.blob("config.v1+json", configuration(layers, **settings))
        self.layers = [self.blob("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in layers]
        self.manifest = self.document("manifest", config=self.config, layers=self.layers)
        return self.manifest

    def tag(self, descriptor, tag="latest"):
        """Adds it to the index, with no tag if that is None."""
        notes = {"annotations": {"org.opencontainers.image.ref.name": tag}} if tag else {}
        self.tagged.append({**descriptor, **notes})
        (self.path / "index.json").write_text(
            json.dumps({"schemaVersion": 2, "manifests": self.tagged}))
        return self.path


def layout(path, *layers, **settings):
    made = Layout(path)
    return made.tag(made.image(*layers, **settings))


def listed(mayfly, *options):
    done = mayfly("image", "ls", "--json", options)
    assert done.returncode == 0, done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)}


def imported(mayfly, source, name="app", *options, **keywords):
    """Imports a path or bytes, which must work without a word, and returns the image's folder."""
    if isinstance(source, bytes):
        source, keywords["input"] = "-", source
    done = mayfly("image", "import", source, name, options, **keywords)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, b"", "")
    tenant = options[options.index("--tenant"):][:2] if "--tenant" in options else ()
    return Path(listed(mayfly, tenant)[name]["folder"])


def contents(image):
    """The regular files of an image's folder."""
    with tarfile.open(image / "rootfs.tar") as archive:
        return {member.name[2:]: archive.extractfile(member).read()
                for member in archive if member.isreg() or member.islnk()}


def tricky_layers():
    """Layers that use every rule of flattening."""
    return [
        tar(folder("."), folder("usr"), folder("usr/lib"), symlink("lib", "usr/lib"),
            folder("run"), folder("var"), symlink("var/run", "/run"),
            symlink("var/lock", "/run/lock"), symlink("high", "../../usr"),
            folder("home", 0o2750, uid=70000, gid=12), file("home/secret", b"s", mode=0, uid=70000),
            file("set-id", b"x", mode=0o6755), folder("sticky", 0o1777), folder("shut", 0o500),
            file("shut/inside", b"i"), entry("pipe", tarfile.FIFOTYPE, uid=3),
            entry("device", tarfile.CHRTYPE, devmajor=1, devminor=3),
            symlink("owned", "nowhere", uid=5, gid=6),
            file("replaced", b"old"), hardlink("kept", "replaced"),
            file("removed", b"stays"), hardlink("survivor", "./removed"),
            file("twin", b"t", uid=9),
            folder("opaque"), file("opaque/old"), folder("opaque/sub"), file("opaque/sub/old"),
            folder("gone"), file("gone/old"), folder("to-file"), file("to-file/old"),
            file("to-folder"), folder("again"), file("again/old"),
            file("cafe\u0301 \u00e9" + "n" * 200, b"long"), file("raw\udcff", b"raw"),
            folder("wide"), *(file(f"wide/{first}{number}" + "w" * number, b"%d" % number)
                              for first in "+.a" for number in range(0, 250, 5)),
            file("blocks", bytes(range(251)) * 1000)),
        tar(file("lib/through", b"relative"), file("var/run/through", b"absolute"),
            file("var/lock/through", b"dangling"), file("high/through", b"clamped"),
            file("replaced", b"new"), file(".wh.removed"), hardlink("twin2", "twin"),
            folder("opaque", 0o711), file("opaque/early"), folder("opaque/sub"),
            file("opaque/sub/new"), file("opaque/.wh..wh..opq"), file("opaque/late"),
            file(".wh.gone"), file("to-file", b"f"), folder("to-folder"), file("to-folder/new"),
            file(".wh.again"), folder("again"), file("again/new"), file(".wh.never-there")),
    ]


def refusal(mayfly, source, *options):
    """The complaint about a path or bytes, which must leave nothing behind."""
    piped = isinstance(source, bytes)
    text = complaint(mayfly("image", "import", "-" if piped else source, "bad", options,
                            input=source if piped else None))
    assert list(mayfly.home.glob("images/*/*")) == []
    return text
