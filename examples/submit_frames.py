"""Submits a range of frames: python3 submit_frames.py SCENE FIRST LAST [KEY]"""

import json
import subprocess
import sys


def submit_frames(scene, frames, wait=False, key=None):
    """Returns one receipt a frame. Raises if any is refused or, with wait, does not end as done.

    Frames that have ended run again. Under the same key they do not, so a scheduler's task passes its run's id.
    """
    jobs = ({"id": f"{scene}:{frame}", "tier": "gpu", "scene": scene, "frame": frame} for frame in frames)
    result = subprocess.run(
        ["render-router", "submit", "--json", *(["--wait"] if wait else []), *([f"--key={key}"] if key else [])],
        input="\n".join(json.dumps(job, allow_nan=False) for job in jobs),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


if __name__ == "__main__":
    for receipt in submit_frames(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3]) + 1), key="".join(sys.argv[4:])):
        print(receipt["id"], receipt["stream"])
