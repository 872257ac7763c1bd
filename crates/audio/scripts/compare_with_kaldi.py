"""Compare `refrain-asr features` with kaldi-native-fbank on real recordings.

REFRAIN_DATA names a folder with mono WAV or FLAC files under fsdd (8 kHz) and an4 (16 kHz).
Needs numpy, soundfile and kaldi-native-fbank. Exits with 1 if any value is too far off.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from kaldi_reference import KINDS, reference_features

CORPORA = ("fsdd", "an4")
TOLERANCE = 1e-2


def difference(program: str, audio: Path, kind: str) -> float:
    """The largest absolute difference, or infinity if the results cannot be compared."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "features.npy"
        command = [
            program,
            "features",
            str(audio),
            "--out",
            str(output),
            "--kind",
            kind,
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        found = np.load(output)
    expected = reference_features(audio, kind)
    if found.shape != expected.shape or not np.isfinite(found).all():
        return float("inf")
    return float(np.abs(found - expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="target/release/refrain-asr")
    parser.add_argument("--files", type=int, default=300, help="files from each corpus")
    arguments = parser.parse_args()
    if "REFRAIN_DATA" not in os.environ:
        parser.error("set REFRAIN_DATA to the folder that holds fsdd and an4")

    passed = True
    for corpus in CORPORA:
        folder = Path(os.environ["REFRAIN_DATA"]) / corpus
        files = sorted(path for path in folder.rglob("*") if path.suffix in {".wav", ".flac"})
        if not files:
            parser.error(f"{folder} has no WAV or FLAC files")
        files = random.Random(0).sample(files, min(arguments.files, len(files)))
        for kind in KINDS:
            worst, audio = max((difference(arguments.program, path, kind), path) for path in files)
            print(f"{corpus} {kind}: {len(files)} files, at most {worst:.1e} ({audio.name})")
            passed &= worst <= TOLERANCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
