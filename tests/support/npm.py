"""Makes npm packages, in a folder that any web server turns into a registry."""
import base64
import hashlib
import io
import json
import tarfile


def publish(registry, url, name, code, needs=(), **more):
    manifest = {"name": name, "version": "1.0.0", "dependencies": dict.fromkeys(needs, "1.0.0"),
                **more}
    packed = registry / f"{name}.tgz"
    with tarfile.open(packed, "w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": code}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(packed.read_bytes()).digest()).decode()
    manifest["dist"] = {"tarball": f"{url}/{packed.name}", "integrity": f"sha512-{digest}"}
    (registry / name).write_text(json.dumps(
        {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))
