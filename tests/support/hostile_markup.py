"""Makes runs whose names, logs and files would be markup if a report did not escape them."""

import base64

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(1)<\\script>&amp;"


def leave_hostile_things(box):
    (box.home / "dot.png").write_bytes(PNG)
    script = """
    cp /inbox/png "$0.png"; ln -s "$0" link; echo "</pre>$0"; echo "</pre>$V" >&2
    echo '<svg onload="alert(1)"/>' | tee drawing.svg >drawing.png
    touch "$(printf 'bell\\a\\377\\342\\200\\256gnp.exe')"
    """
    box.run(["sh", "-ec", script, HOSTILE], "-i", "png=dot.png", "-e", f"V={HOSTILE}")
    box.sh("true", "-i", f"in=@c:{HOSTILE}.png")
