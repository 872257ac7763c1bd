"""Write ../tests/fixtures from synthetic signals.

Needs numpy, soundfile, kaldiio, kaldi-native-fbank and the ffmpeg program.
"""

import io
import subprocess
from pathlib import Path

import kaldiio
import numpy as np
import soundfile
from kaldi_reference import KINDS, reference_features
from numpy.typing import NDArray

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
SEED = 3


def chord(rate: int) -> NDArray[np.float64]:
    """A fifth of a second of the same sound at any rate, with energy all the way to 4 kHz."""
    rng = np.random.default_rng(SEED)
    time = np.arange(rate // 5)[:, None] / rate
    hertz = np.arange(50, 3900, 70)
    phases = rng.uniform(0, 2 * np.pi, len(hertz))
    tones = np.sin(2 * np.pi * hertz * time + phases) * rng.uniform(0.02, 0.05, len(hertz))
    return np.asarray(tones.sum(axis=1))


def write_formats() -> None:
    sound = chord(8000)
    stereo = np.stack([1.2 * sound, 0.8 * sound], axis=1)
    for name, samples, container, codec in [
        ("chord.wav", sound, "WAV", "PCM_16"),
        ("chord-8-bit.wav", sound, "WAV", "PCM_U8"),
        ("chord-24-bit-extensible.wav", sound, "WAVEX", "PCM_24"),
        ("chord-mu-law.wav", sound, "WAV", "ULAW"),
        ("chord-a-law.wav", sound, "WAV", "ALAW"),
        ("chord-rf64.wav", sound, "RF64", "PCM_16"),
        ("chord.sph", sound, "NIST", "PCM_16"),
        ("chord.mp3", sound, "MP3", "MPEG_LAYER_III"),
        ("chord.flac", sound, "FLAC", "PCM_16"),
        ("chord-24-bit-stereo.flac", stereo, "FLAC", "PCM_24"),
    ]:
        soundfile.write(FIXTURES / name, samples, 8000, codec, format=container)
    decoded, _ = soundfile.read(FIXTURES / "chord.mp3")
    soundfile.write(FIXTURES / "chord-from-mp3.flac", decoded, 8000, "PCM_16")
    soundfile.write(FIXTURES / "chord-44100.flac", chord(44100), 44100, "PCM_16")


def write_containers() -> None:
    """The chord in what ffmpeg writes, and ffmpeg's decoding of each lossy codec."""
    for arguments in [
        "-i chord.wav chord.aiff",
        "-i chord.wav -c:a alac chord-alac.m4a",
        "-stream_loop 2 -i chord.wav -c:a libvorbis -page_duration 50000 chord.ogg",
        "-i chord.wav -c:a libopus -b:a 16k chord.opus",
        "-i chord.opus -c copy chord.webm",
        "-i chord.wav -c:a aac -aac_pns 0 chord.m4a",
        "-i chord.m4a -c copy chord.aac",
        "-i chord.ogg -sample_fmt s16 chord-from-ogg.flac",
        "-c:a libopus -i chord.opus -sample_fmt s16 chord-from-opus.flac",
        "-i chord.m4a -sample_fmt s16 chord-from-m4a.flac",
    ]:
        *options, name = arguments.split()
        plain = ["-bitexact", "-metadata_header_padding", "0", name]
        subprocess.run(["ffmpeg", "-v", "error", "-y", *options, *plain], cwd=FIXTURES, check=True)


def write_references() -> None:
    """Silence, then a chirp that swells over noise and a constant offset."""
    rng = np.random.default_rng(SEED)
    for rate in (8000, 16000):
        time = np.arange(rate // 8) / rate
        chirp = 4 * time * np.sin(2 * np.pi * (100 + 1.5 * rate * time) * time)
        sound = chirp + rng.normal(0.02, 0.003, len(time))
        audio = FIXTURES / f"chirp-{rate}.wav"
        soundfile.write(audio, np.pad(sound, (rate // 30, 0)), rate, "PCM_16")
        for kind in KINDS:
            features = reference_features(audio, kind)
            np.savetxt(FIXTURES / f"chirp-{rate}-{kind}.txt", features, fmt="%.4f")


def write_archives() -> None:
    """A matrix in each of Kaldi's forms, then kaldiio's reading of each; and labels."""
    matrix = np.random.default_rng(SEED).normal(3, 5, (20, 3)).astype(np.float32)
    path, forms = str(FIXTURES / "matrices.ark"), io.BytesIO()
    kaldiio.save_ark(forms, {"double": matrix.astype(np.float64)})
    kaldiio.save_ark(forms, {"text": matrix}, text=True)
    for name, method in [("columns", 2), ("two-bytes", 3), ("one-byte", 5)]:
        kaldiio.save_ark(forms, {name: matrix}, compression_method=method)
    Path(path).write_bytes(forms.getvalue())
    read = {f"{name}-read": values.astype(np.float32) for name, values in kaldiio.load_ark(path)}
    kaldiio.save_ark(path, read, append=True)
    labels = {"a": np.array([0, 10, 8844], np.int32), "b": np.array([32], np.int32)}
    kaldiio.save_ark(str(FIXTURES / "labels.ark"), labels)


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    write_formats()
    write_containers()
    write_references()
    write_archives()
