"""The package as pip has installed it: its commands, signals, and examples with NumPy alone."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import refrain
from programs import run

EXAMPLES = sorted(Path(__file__).parents[2].glob("crates/python/examples/*.py"))
# `.ci/run` sets this to a Python that has the wheel and NumPy, and nothing else.
BARE = Path(os.environ.get("REFRAIN_BARE_PYTHON", sys.executable))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_outside_the_checkout(example):
    Path("example.py").write_text(example.read_text())
    subprocess.run([BARE, "example.py"], check=True, env=os.environ | {"REFRAIN_CACHE": "cache"})


def test_the_examples_have_the_right_types():
    for example in EXAMPLES:
        Path(f"{example.stem}_example.py").write_text(example.read_text())
    subprocess.run([sys.executable, "-m", "mypy", "--strict", "."], check=True)


@pytest.mark.parametrize("application", ["asr", "pairs", "series", "tagger"])
def test_the_commands_are_on_the_path(application):
    command, flags = BARE.with_name(f"refrain-{application}"), "train --epochs 1 --hidden 8 --out"
    printed = subprocess.check_output([command, *flags.split(), "pip"], text=True)
    assert printed.splitlines()[-1].startswith(f"next: {command} ")
    run(application, f"{flags} cargo")
    assert (
        Path("pip/model.safetensors").read_bytes() == Path("cargo/model.safetensors").read_bytes()
    )
    for arguments, code in [(["eval", "none", "none"], 1), (["eval", "--none"], 2)]:
        assert subprocess.run([command, *arguments], check=False).returncode == code


@pytest.mark.filterwarnings("ignore::refrain.RefrainWarning")
def test_ctrl_c_saves_and_the_run_goes_on_to_the_same_model():
    def interrupt():
        # This thread only gets here if training has released the GIL.
        while not Path("broken/checkpoint.safetensors").exists():
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGINT)

    data = dict(zip("xy", np.random.default_rng(0).normal(size=(2, 3000)), strict=True))
    keywords = dict(target="y", epochs=30, patience=0, progress=False)
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        refrain.series.train(data, out="broken", **keywords)
    assert 'out="broken", resume=True' in caught.value.__notes__[0]
    refrain.series.train(data, out="broken", resume=True, **keywords)
    refrain.series.train(data, out="whole", **keywords)
    assert (
        Path("broken/model.safetensors").read_bytes()
        == Path("whole/model.safetensors").read_bytes()
    )
