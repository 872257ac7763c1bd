"""Features from kaldi-native-fbank, with Kaldi's defaults and no dither."""

from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import soundfile
from numpy.typing import NDArray

KINDS = ("mfcc", "fbank")


def reference_features(audio: Path, kind: str) -> NDArray[np.float32]:
    """The [frames, width] features of a mono file, at its own sample rate."""
    samples, rate = soundfile.read(audio, dtype="float32")
    options = knf.MfccOptions() if kind == "mfcc" else knf.FbankOptions()
    options.frame_opts.samp_freq = rate
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 23
    extractor = (knf.OnlineMfcc if kind == "mfcc" else knf.OnlineFbank)(options)
    extractor.accept_waveform(rate, (samples * 32768).tolist())
    extractor.input_finished()
    frames = [extractor.get_frame(index) for index in range(extractor.num_frames_ready)]
    return np.array(frames, dtype=np.float32)
