"""Time MFCC and beam search beside their peers, in turns and on one thread.

    python apps/bench/peers/speech.py RUN KALDI_FOLDER FILE.arpa [--width N]

RUN is a model of characters. The folder's wav.scp lists files, relative to it.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jiwer
import kaldi_native_fbank
import kaldiio
import librosa
import pyctcdecode.decoder
import soundfile
import threadpoolctl

ROOT = Path(__file__).resolve().parents[3]
ROUNDS = 5
Timer = Callable[[], float]


def refrain(program: str, *arguments: object) -> str:
    command = [str(ROOT / "target" / "release" / f"refrain-{program}"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def bench(*arguments: object) -> Any:
    return json.loads(refrain("bench", *arguments, "--json", "--threads=1", "--seconds=1"))


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def compare(title: str, timers: dict[str, Timer]) -> None:
    """The first timer is Refrain's. A round before the others warms up."""
    rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS + 1)][1:]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(title)
    for name, median in zip(timers, medians, strict=True):
        print(f"  {name:20}{median:10.1f} ms{median / medians[0]:8.1f} times Refrain's")


def table(path: Path) -> dict[str, str]:
    rows = (line.partition(" ") for line in path.read_text().splitlines())
    return {key: value.strip() for key, _, value in rows}


def mfcc(folder: Path) -> None:
    files = table(folder / "wav.scp").values()
    recordings = [soundfile.read(folder / file, dtype="float32") for file in files]
    rate = recordings[0][1]
    window, shift = rate // 40, rate // 100
    sizes = {"win_length": window, "hop_length": shift, "n_fft": 1 << (window - 1).bit_length()}
    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    # The conversion to lists is left out of its time, and so is fetching the frames.
    lists = [(samples * 32768).tolist() for samples, _ in recordings]

    def with_librosa() -> None:
        for samples, _ in recordings:
            librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=13, n_mels=23, center=False, **sizes)

    def with_kaldi() -> None:
        for samples in lists:
            computer = kaldi_native_fbank.OnlineMfcc(options)
            computer.accept_waveform(rate, samples)
            computer.input_finished()

    timers: dict[str, Timer] = {
        "Refrain": lambda: bench("--mfcc", folder / "wav.scp")["median_ms"],
        "librosa": partial(milliseconds, with_librosa),
        "kaldi-native-fbank": partial(milliseconds, with_kaldi),
    }
    compare(f"MFCC of {len(recordings)} recordings", timers)


def beam(run: Path, folder: Path, model: Path | None, width: int, scratch: Path) -> None:
    archive, symbols = scratch / "scores.ark", scratch / "symbols.txt"
    refrain("asr", "posteriors", run, folder, "--out", archive)
    refrain("asr", "align", run, folder, "--out", scratch)
    names = [{"<blank>": "", "<space>": " "}.get(name, name) for name in table(symbols)][:-1]
    scores, texts = dict(kaldiio.load_ark(str(archive))), table(folder / "text")
    decoder = pyctcdecode.decoder.build_ctcdecoder(names, str(model) if model else None)
    flags = ["--beam", archive, "--symbols", symbols, "--width", width]
    flags += ["--lm", model] if model else []

    def with_peer() -> list[str]:
        return [decoder.decode(matrix, beam_width=width) for matrix in scores.values()]

    timers: dict[str, Timer] = {
        "Refrain": lambda: bench(*flags)["median_ms"],
        "pyctcdecode": partial(milliseconds, with_peer),
    }
    compare(f"Beam search of width {width}, with {model or 'no language model'}", timers)
    for name, heard in zip(timers, [bench(*flags)["texts"], with_peer()], strict=True):
        print(f"  {name:20}WER {jiwer.wer([texts[key] for key in scores], heard):.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "folder", "model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--width", type=int, default=32)
    flags = parser.parse_args()
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    threadpoolctl.threadpool_limits(1)
    mfcc(flags.folder)
    for model in (flags.model, None):
        with tempfile.TemporaryDirectory() as scratch:
            beam(flags.run, flags.folder, model, flags.width, Path(scratch))


if __name__ == "__main__":
    main()
