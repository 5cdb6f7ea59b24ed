"""Measures reading a large CSV file of tracks, in a process of its own.

python benchmarks/speed/tracks_csv.py [--rows 3000000] [--keep FILE]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HEADER = "track_id,frame_id,timestamp_ms,agent_type,x,y,vx,vy,psi_rad,length,width\n"
ROW = "%d,%d,%d,car,%.3f,%.3f,%.3f,%.3f,%.3f,%.2f,%.2f\n"
READ = """
import resource, sys, time
began = time.perf_counter()
from jaxsim.maps import read_recording
found = read_recording(sys.argv[1])
seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(
    f"{sum(len(x.time) for x in found.tracks):,} rows in {len(found.tracks):,} tracks: "
    f"{seconds:.1f} s with the imports, {time.process_time():.1f} CPU-s, peak {peak / 1e6:.0f} MB"
)
"""


def write_tracks(path: Path, rows: int) -> None:
    """Writes cars that wind about at town speeds for 30 to 120 s, with 2 cm of noise."""
    random, id = np.random.default_rng(0), 0
    with path.open("w") as file:
        file.write(HEADER)
        while rows:
            count, id = min(rows, int(random.integers(300, 1200))), id + 1
            frame, phase = 5 * id + np.arange(count), random.uniform(0, 7, 3)
            speed = np.maximum(9 + 10 * np.sin(frame / 90 + phase[0]), 0)
            heading = phase[1] + np.cumsum(0.002 * speed * np.sin(frame / 60 + phase[2]))
            velocity = speed * np.exp(1j * heading)
            points = 1000 + 1000j + np.cumsum(velocity) / 10
            x, y = random.normal([points.real, points.imag], 0.02)
            size = np.outer(random.uniform((4, 1.7), (5, 2)), np.ones(count))
            motion = (x, y, velocity.real, velocity.imag, np.angle(np.exp(1j * heading)))
            table = np.stack([np.full(count, id), frame, 100 * frame, *motion, *size], axis=1)
            file.write(ROW * count % tuple(table.ravel().tolist()))
            rows -= count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--keep", type=Path, help="where to leave the file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = options.keep or Path(folder, "tracks.csv")
        write_tracks(path, options.rows)
        print(f"{path.stat().st_size / 1e6:.0f} MB", flush=True)
        subprocess.run([sys.executable, "-c", READ, str(path)], check=True)


if __name__ == "__main__":
    main()
