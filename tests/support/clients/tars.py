"""Teaches schemathesis to send tars, whole and broken."""

import io
import tarfile

import schemathesis
from hypothesis import strategies


def pack(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return out.getvalue()


tars = strategies.dictionaries(strategies.text(), strategies.binary(), max_size=4).map(pack)
cut = strategies.builds(lambda tar, size: tar[:size], tars, strategies.integers(1, 3000))
schemathesis.openapi.media_type("application/x-tar", tars | cut | strategies.binary(min_size=1))
