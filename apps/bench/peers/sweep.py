"""Times single layers of many shapes: training against PyTorch, JAX and candle-nn, and inference
on one sequence against ONNX Runtime. A shape is CELL,INPUT,HIDDEN,BATCH,LENGTH.
"""

import argparse

from contest import Contest, Peer, print_header, print_row

TRAINING = """
rnn,16,16,1,2000 rnn,13,37,13,300 rnn,64,128,64,100 rnn,250,250,3,200 birnn,40,512,16,50
rnn,1024,1024,32,20 gru,8,16,256,20 gru,32,37,3,1000 bigru,32,64,1,2000 gru,100,100,32,100
bigru,80,128,8,300 gru,250,250,13,100 gru,128,512,1,100 gru,512,512,64,25 gru,256,1024,8,20
lstm,16,16,1,500 lstm,8,32,256,50 lstm,20,37,13,200 bilstm,64,64,32,100 lstm,50,100,3,2000
lstm,128,128,256,20 bilstm,40,250,1,300 lstm,256,256,1,150 lstm,256,256,16,150 lstm,256,256,64,150
lstm,512,512,16,25 lstm,512,512,128,25 lstm,64,512,3,100 lstm,1024,1024,1,25 lstm,1024,1024,64,20
"""
INFERENCE = """
lstm,16,16,1,100 gru,32,64,1,500 bigru,80,128,1,300 lstm,40,256,1,1 lstm,256,256,1,150
lstm,512,512,1,25 gru,256,1024,1,25
"""
# candle-nn's cost grows with the square of the length, so longer shapes take minutes.
CANDLE_LONGEST = 100


def in_candle(contest: Contest, shape: str) -> str:
    if not shape.startswith(("lstm", "gru")) or int(shape.split(",")[-1]) > CANDLE_LONGEST:
        return ""
    return f"{contest.refrain(f'--shape={shape}', '--mode=candle')['median_ms']:.4g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="SHAPE", default=TRAINING.split())
    parser.add_argument("--infer", nargs="*", metavar="SHAPE", default=INFERENCE.split())
    parser.add_argument("--no-candle", action="store_true")
    contest, flags = Contest.of_flags(parser, seconds=0.3)
    peers = [Peer(name, "padded", keeps) for name in ("torch", "jax") for keeps in (False, True)]
    print_header("Training", ["candle-nn, ms"])
    for shape in flags.train:
        cells = contest.run([f"--shape={shape}"], peers, finalists=1).cells()
        print_row([f"`{shape}`", *cells, "" if flags.no_candle else in_candle(contest, shape)])
    print_header("Inference", [])
    for shape in flags.infer:
        arguments, runtime = [f"--shape={shape}", "--mode=infer"], Peer("onnx", "runtime", False)
        print_row([f"`{shape}`", *contest.run(arguments, [runtime], finalists=1).cells()])


if __name__ == "__main__":
    main()
