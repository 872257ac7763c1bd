"""Synthesise the spoken digit strings in ../digits.

Needs numpy, and espeak-ng, sox and flac on the path. The same versions of these give the same
bytes; the committed sample came from eSpeak NG 1.51.
"""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SEED = 20
RATE = 8000
BUDGET_BYTES = 2_950_000
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
ACCENTS = ["en-us", "en", "en-gb-x-rp", "en-us-nyc", "en-gb-scotland", "en-029"]
# Variants that sound like people: none of the robots, whispers or long echoes.
VARIANTS = (
    "Alex Alicia Andrea Andy Annie Denis Diogo Gene Henrique Hugo Jacky Lee Mario Michael Mike "
    "Nguyen adam anika antonio belinda benjamin caleb david ed edward f1 f2 f3 f4 f5 gustave "
    "iven john linda m1 m2 m3 m4 m5 m6 m7 m8 max michel paul quincy steph travis"
)
HELD_OUT_EVERY = 7


def run(command: str, data: bytes) -> bytes:
    """Pipe data through a command whose arguments hold no spaces."""
    # Standard error is shown only on failure, since flac warns about every pipe.
    done = subprocess.run(command.split(), input=data, capture_output=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command}: {done.stderr.decode()}")
    return done.stdout


def speak(text: str, voice: str, rng: np.random.Generator) -> NDArray[np.float32]:
    """The text at a random speed and pitch, with 20 ms of silence at each end."""
    speed, pitch = rng.integers(165, 231), rng.integers(30, 71)
    wav = run(f"espeak-ng -v {voice} -s {speed} -p {pitch} -a 60 --stdout", text.encode())
    raw = run(f"sox -V1 -R -t wav - -t f32 -r {RATE} - gain -6", wav)
    samples = np.frombuffer(raw, dtype=np.float32)
    samples = samples / np.abs(samples).max()
    audible = np.flatnonzero(np.abs(samples) > 0.015)
    return np.pad(samples[audible[0] : audible[-1] + 1], RATE // 50)


def encode(samples: NDArray[np.float32], rng: np.random.Generator) -> bytes:
    """An 8-bit FLAC file. Faint noise keeps the pauses from being digital silence."""
    noisy = samples * rng.uniform(50, 110) + rng.normal(0, 0.35, len(samples))
    raw = np.round(noisy).astype(np.int8).tobytes()
    flac = run(
        "flac --silent --best --blocksize=512 --stdout --no-padding --no-seektable "
        "--force-raw-format --endian=little --sign=signed --channels=1 --bps=8 "
        f"--sample-rate={RATE} --input-size={len(raw)} -",
        raw,
    )
    # Drop the encoder's comment, the second and last metadata block, and mark the first as last.
    comment_end = 46 + int.from_bytes(flac[43:46], "big")
    return b"fLaC\x80" + flac[5:42] + flac[comment_end:]


def digits(rng: np.random.Generator) -> Iterator[str]:
    """Endless digit words, in which each is as frequent as the others."""
    while True:
        yield from (WORDS[index] for index in rng.permutation(len(WORDS)))


def main() -> None:
    rng = np.random.default_rng(SEED)
    # A variant has one accent, so a held-out voice shares its timbre with no training voice.
    voices = [
        f"{accent}+{variant}" for accent, variant in zip(itertools.cycle(ACCENTS), VARIANTS.split())
    ]
    held_out = voices[3::HELD_OUT_EVERY]
    words = {voice: digits(rng) for voice in voices}
    audio = bytearray()
    index = "id\tvoice\tsplit\tbytes\ttext\n"
    for number, voice in enumerate(itertools.cycle(voices)):
        count = int(rng.choice([1, 2, 3, 4], p=[0.35, 0.3, 0.2, 0.15]))
        # Shuffled digits seldom repeat, and repeats are what CTC's blank is for.
        spoken = list(itertools.islice(words[voice], count))
        if count > 1 and rng.random() < 0.15:
            spoken[-1] = spoken[-2]
        text = " ".join(spoken)
        clip = encode(speak(text, voice, rng), rng)
        split = "held-out" if voice in held_out else "train"
        row = f"digits-{number:04}\t{voice}\t{split}\t{len(clip)}\t{text}\n"
        if len(audio) + len(clip) + len(index) + len(row) > BUDGET_BYTES:
            break
        audio += clip
        index += row
    folder = Path(__file__).resolve().parent.parent / "digits"
    folder.mkdir(exist_ok=True)
    (folder / "clips.bin").write_bytes(audio)
    (folder / "index.tsv").write_bytes(index.encode())
    print(f"{number} clips in {len(voices)} voices, {len(audio) + len(index)} bytes")


if __name__ == "__main__":
    main()
